"""An embedding model on ONNX Runtime, and fetching its two files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.semantic import model_name
from khipumaq.text import one_line, regex

_TOKENS = 128
_TOKENIZER = "tokenizer.json"
# The first that a model has is used.
_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_HUB_NAME = regex(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class ModelError(KhipumaqError):
    """The model is not here, or cannot be run."""


class Model:
    def __init__(self, graph: Path, tokenizer: Path) -> None:
        # ONNX Runtime reports to its maker unless this is set before it loads.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        self._truncation = Truncation(max_length=_TOKENS)

    def embed(self, text: str) -> NDArray[np.float32]:
        """Return the mean of the first tokens' vectors, of length 1.

        One text at a time needs no padding.
        """
        tokens = self._tokenizer.encode(
            text[: _TOKENS * 10], padding=None, truncation=self._truncation
        )
        ids = np.array([tokens.ids], np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        (each_token,) = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        mean: NDArray[np.float32] = each_token.mean(axis=0)
        return mean / np.linalg.norm(mean)


def load(settings: Settings) -> Model:
    """Load the model from the disk, without the network."""
    folder = _folder(settings)
    if not (graph := _graph(folder)):
        raise ModelError(
            f"The model {model_name(settings)} is not on this machine. Run `khipumaq embed`."
            if _is_on_hub(settings)
            else f"The folder {folder} lacks {_TOKENIZER} or model.onnx. Correct `semantic_model`."
        )
    with _explained(f"The model in {folder} cannot be run", "Replace it, or delete its folder."):
        return _loaded(graph, folder / _TOKENIZER)


@lru_cache(maxsize=1)
def _loaded(graph: Path, tokenizer: Path) -> Model:
    model = Model(graph, tokenizer)
    # A graph with other inputs or outputs fails now, and not in the middle of the work.
    model.embed("a")
    return model


def fetch(settings: Settings) -> None:
    """Download the model, unless it is here."""
    folder, name = _folder(settings), model_name(settings)
    if _graph(folder) or not _is_on_hub(settings):
        return
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    advice = "Check the network and `semantic_model`, or set that to a folder with the model."
    folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _explained(f"The model {name} cannot be downloaded", advice):
        hf_hub_download(name, _TOKENIZER, local_dir=folder)
        for graph in _GRAPHS:
            try:
                hf_hub_download(name, graph, local_dir=folder)
            except EntryNotFoundError:
                continue
            return
    raise ModelError(f"No ONNX file of the model {name} can be downloaded. {advice}")


def _is_on_hub(settings: Settings) -> bool:
    return bool(_HUB_NAME.fullmatch(model_name(settings)))


def _folder(settings: Settings) -> Path:
    if not all(map(find_spec, _LIBRARIES)):
        raise ModelError(
            "Semantic search is turned on, but its libraries are missing. Install khipumaq with"
            " its `semantic` extra, as with `python3 install.py --semantic`."
        )
    dirs, name = settings.dirs, model_name(settings)
    if _is_on_hub(settings):
        return dirs.store.parent / "models" / name.replace("/", "--")
    return dirs.config_file.parent / dirs.expand(name)


def _graph(folder: Path) -> Path | None:
    graphs = (folder / name for name in _GRAPHS if os.path.isfile(folder / _TOKENIZER))
    return next(filter(os.path.isfile, graphs), None)


@contextmanager
def _explained(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    # These libraries' errors share no other base.
    except Exception as error:
        raise ModelError(f"{what}: {one_line(str(error), 160).rstrip('.')}. {advice}") from None
