// Light, dark, or as the system has it.

const changes = new EventTarget();

export function startTheme(select) {
  const apply = () => {
    document.documentElement.dataset.theme = select.value;
    changes.dispatchEvent(new Event("change"));
  };
  select.value = localStorage.getItem("theme") ?? "";
  select.addEventListener("change", () => {
    localStorage.setItem("theme", select.value);
    apply();
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", apply);
  apply();
}

export function onThemeChange(listener, signal) {
  changes.addEventListener("change", listener, { signal });
}
