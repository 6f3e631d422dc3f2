// Following a watcher. The page asks for news, and patches itself when the study has changed.

const POLL_MS = 2000;
const SILENCE_MS = 10000; // a watcher whose heartbeat is this old is gone
const FRAME_TIMEOUT_MS = 20000;
let shownStamp = REPORT.stamp;

async function askServer() {
  const response = await fetch(`?since=${shownStamp}`, { signal: AbortSignal.timeout(60000) });
  return response.json();
}

// A local page cannot fetch, but it can frame its own file. The scripts in page.html answer from that frame.
function askFile() {
  const frame = element("iframe", document.body, { hidden: true, src: `?since=${shownStamp}&at=${Date.now()}#${REPORT.key}` });
  const asking = new AbortController();
  return new Promise((resolve, reject) => {
    addEventListener("message", ({ source, data }) => source === frame.contentWindow && resolve(data), asking);
    frame.onload = () => setTimeout(reject, POLL_MS); // something else is there, such as an error page
    setTimeout(reject, FRAME_TIMEOUT_MS);
  }).finally(() => {
    asking.abort();
    frame.remove();
  });
}

function showConnection(isLive) {
  const badge = document.getElementById("connection");
  const text = !data.is_live ? "The watcher has stopped" : isLive ? "Live" : "Not updating: the watcher is gone or cannot read the study";
  badge.className = data.is_live && isLive ? "live" : "stale";
  if (badge.textContent !== text) badge.textContent = text;
}

async function followWatcher() {
  let isDragging = false;
  for (const kind of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
    addEventListener(kind, (event) => (isDragging = event.buttons > 0), { capture: true, passive: true });
  }
  // The two machines' clocks may differ, so after the first heartbeat only its changes count.
  let heartbeat = REPORT.heartbeat;
  let heardAt = REPORT.is_served ? Date.now() : Math.min(heartbeat, Date.now());
  for (;;) {
    const asked = Date.now();
    const news = document.hidden ? null : await (REPORT.is_served ? askServer() : askFile()).catch(() => ({}));
    if (news?.heartbeat && news.heartbeat !== heartbeat) [heartbeat, heardAt] = [news.heartbeat, Date.now()];
    if (news?.content && !isDragging) {
      if (news.version !== REPORT.version) return location.reload();
      shownStamp = news.stamp;
      update(news);
    }
    if (news) showConnection(asked - heardAt < SILENCE_MS && (news.stamp || !REPORT.is_served));
    await new Promise((next) => setTimeout(next, POLL_MS));
  }
}
