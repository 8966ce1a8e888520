// Refreshes the overview in place. It changes only what differs, and leaves alone what the reader is using.

const PAUSE_MS = 2000;
const PATIENCE_MS = 8000;
const overview = document.getElementById("overview");
const gone = document.getElementById("gone");
let heardAt = new Date();

// Unlike fetch, this parses the reply by itself, so no string ever becomes HTML here.
function freshOverview() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", "/");
    request.setRequestHeader("Accept", "text/html");
    request.responseType = "document";
    request.timeout = PATIENCE_MS;
    request.onloadend = () => resolve(request.response?.getElementById("overview"));
    request.send();
  });
}

function isInUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(node, true));
}

function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// These stay, though the proxy may have forgotten them. A reader who sees the list's heading follows the newest turns.
function rowsBeingRead() {
  const heading = overview.querySelector("#latest h2");
  const isInTheList = heading?.getBoundingClientRect().bottom < 0;
  return [...overview.querySelectorAll("tr[id]")].filter((row) => isInUse(row) || (isInTheList && isOnScreen(row)));
}

function update(old, fresh, beingRead) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    if (!isInUse(old)) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);

  const unmatched = [...old.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const at = unmatched.findIndex((each) => each.nodeName === child.nodeName && each.id === child.id);
    return [at < 0 ? null : unmatched.splice(at, 1)[0], child];
  });
  const kept = unmatched.filter((each) => beingRead.includes(each));
  for (const each of unmatched) if (!kept.includes(each)) each.remove();
  let next = old.firstChild;
  for (const [match, child] of pairs) {
    if (match) update(match, child, beingRead);
    // A node that is moved loses its focus and selection, so new ones go in around those that stay.
    while (match && kept.includes(next)) next = next.nextSibling;
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
  }
}

function updateWithoutAJump(fresh) {
  const anchor = [...overview.querySelectorAll("h1, h2, tr[id]")].find(isOnScreen);
  const before = anchor?.getBoundingClientRect().top;
  update(overview, fresh, rowsBeingRead());
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - before);
}

function showGone(isGone) {
  if (gone.hidden !== isGone) return;
  gone.hidden = !isGone;
  gone.textContent = `The proxy is not answering. This is how things stood at ${heardAt.toLocaleTimeString()}.`;
  document.title = isGone ? "toolstitch: not answering" : "toolstitch";
  overview.classList.toggle("stale", isGone);
}

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (document.hidden) continue;
    const fresh = await freshOverview();
    showGone(!fresh);
    if (!fresh) continue;
    heardAt = new Date();
    updateWithoutAJump(fresh);
  }
}

keepFresh();
