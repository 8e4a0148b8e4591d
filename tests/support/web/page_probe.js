// Put into a page by tests that must find its controls, and know what it sends and when it is done.

() => {
  const FIELDS = "input:not([type=hidden], [data-tick-all]), select, textarea";
  const probe = (window.probe = { posts: [], notices: [], pendingCount: 0, nowMs: 0 });

  // The test decides how far apart two presses are, however busy the machine is.
  const stamps = new WeakMap();
  const stampOf = (event) => stamps.get(event) ?? stamps.set(event, probe.nowMs).get(event);
  Object.defineProperty(Event.prototype, "timeStamp", { get() { return stampOf(this); } });
  for (const type of ["click", "keydown"]) addEventListener(type, stampOf, true);

  const realFetch = fetch;
  window.fetch = async (url, options) => {
    const confirmed = options?.body?.get("confirmed");
    if (confirmed) probe.posts.push(confirmed);
    probe.pendingCount++;
    try {
      const response = await realFetch(url, options);
      const text = await response.clone().text();
      return Object.assign(response, { text: async () => text });
    } finally {
      setTimeout(() => probe.pendingCount--); // after the page has used the answer
    }
  };

  // A notice goes by itself, perhaps before a slow test has looked.
  new MutationObserver((changes) => {
    for (const node of changes.flatMap((it) => [...it.addedNodes])) {
      if (node.matches?.("#toast .notice, .notice.secret")) probe.notices.push([node.classList[1], node.textContent]);
    }
  }).observe(document.body, { childList: true, subtree: true });

  probe.settle = async () => {
    do await new Promise((resolve) => setTimeout(resolve, 10));
    while (probe.pendingCount);
  };

  // The page takes itself for hidden, and so refreshes only when the test says.
  let isHidden = true;
  Object.defineProperty(document, "hidden", { get: () => isHidden });
  probe.refresh = () => {
    isHidden = false;
    document.dispatchEvent(new Event("visibilitychange"));
    isHidden = true;
    return probe.settle();
  };

  const isUsable = (it) => !it.matches(":disabled, [aria-disabled]");
  const isInSpareRow = (it) => it.closest(".record")?.textContent.includes("spare") ?? false;

  // The same control in each row of a list is of one kind.
  function kindOf(control) {
    const action = control.form?.getAttribute("action")?.replace(/[0-9a-f][0-9a-f.-]{15,}/, "ID");
    const row = control.form?.querySelector("[name=id]") && "row";
    const label = control.matches("button") ? control.textContent.trim() : control.name;
    return [control.closest("section[id]")?.id, action, row, label].filter(Boolean).join(" ");
  }

  // One control of each kind: a usable one if there is any, and in a row that can be spared.
  function controlsByKind() {
    const rank = (it) => 2 * isUsable(it) + isInSpareRow(it);
    const found = new Map();
    for (const it of document.querySelectorAll(`main :is(${FIELDS}, button)`)) {
      if (!it.checkVisibility() || it.closest("[data-local]")) continue;
      const rival = found.get(kindOf(it));
      if (!rival || rank(it) > rank(rival)) found.set(kindOf(it), it);
    }
    return found;
  }

  probe.find = (kind) => controlsByKind().get(kind);

  probe.controls = () => {
    const found = [...controlsByKind()];
    const goesWith = (field, button) =>
      field.form === button.form && (field.closest(".joined")?.contains(button) ?? true);
    return found.map(([kind, it]) => ({
      kind,
      type: it.type,
      name: it.name,
      is_posted: it.form?.getAttribute("method") === "post",
      is_usable: isUsable(it),
      is_dangerous: it.matches(".danger"),
      why_not: it.title,
      has_most_length: it.hasAttribute("maxlength"),
      fields: found.filter(([, other]) => other.matches(FIELDS) && goesWith(other, it)).map(([key]) => key),
    }));
  };

  // Scrolls all that can be scrolled, and notes what the user has done to the page.
  probe.remember = () => {
    // A browser scrolls by itself to make up for rows that come or go above the window.
    Object.assign(document.documentElement.style, { overflowAnchor: "none", minHeight: "5000px" });
    scrollTo(0, 120);
    const scrolls = (it) => /auto|scroll/.test(getComputedStyle(it).overflow);
    const boxes = [...document.querySelectorAll("main *")].filter(scrolls);
    for (const box of boxes) box.scrollTo(15, 15);
    const fields = probe.filled;
    const folds = [...document.querySelectorAll("main details")];
    const focused = document.activeElement;
    probe.recall = () => ({
      fields: fields.map((it) => [it.name, it.isConnected, it.value, it.checked ?? null]),
      ticks: document.querySelectorAll("main input:checked:not([data-tick-all])").length,
      open: folds.map((it) => it.isConnected && it.open),
      focus: [document.activeElement === focused, document.activeElement.cloneNode().outerHTML.slice(0, 40)],
      caret: [focused.selectionStart ?? null, focused.selectionEnd ?? null],
      scroll: [scrollY, ...boxes.map((it) => [it.scrollLeft, it.scrollTop])],
    });
    return probe.recall();
  };
  probe.filled = [];
}
