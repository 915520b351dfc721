// A worker. A hidden tab's own timers may fire only once a minute, and that is when a notification matters.

setInterval(() => postMessage(null), 2500);
