// One person's answers to this page. Each name has its own place in the browser's storage.
const sittings = (() => {
  const unstored = new Map(), tab = `vav ${data.page}`;
  const place = name => `${tab} ${name.normalize("NFKC").toLowerCase()}`;

  // Storage can be forbidden or full, and even naming it can throw.
  function attempt(action) {
    try { return action(); } catch { return null; }
  }

  function find(name) {
    const stored = attempt(() => JSON.parse(localStorage.getItem(place(name))));
    return unstored.get(place(name)) ?? (Array.isArray(stored?.answers) ? stored : null);
  }

  function keep(sitting) {
    const key = place(sitting.name);
    if (attempt(() => localStorage.setItem(key, JSON.stringify(sitting))) === null) unstored.set(key, sitting);
    else unstored.delete(key);
    $("unstored").hidden = !unstored.has(key);
  }

  function begin(name) {
    const bytes = count => [...crypto.getRandomValues(new Uint8Array(count))];
    const id = bytes(8).map(byte => byte.toString(16).padStart(2, "0")).join("");
    return {name, id, swapped: bytes(data.questions.length).map(byte => byte < 128), answers: [], at: 0};
  }

  function renamed(sitting, name) {
    const moved = {...refreshed(sitting), name};
    keep(moved);
    if (place(name) !== place(sitting.name)) {
      unstored.delete(place(sitting.name));
      if (!unstored.has(place(name))) attempt(() => localStorage.removeItem(place(sitting.name)));
    }
    return moved;
  }

  // The same person may have the page open in another tab.
  function refreshed(sitting) {
    const stored = find(sitting.name);
    return stored?.id === sitting.id ? {...stored, at: sitting.at} : sitting;
  }

  function text(sitting) {
    const answers = sitting.answers.map((answer, index) => ({
      question: data.questions[index].id, choice: answer.choice, swapped: sitting.swapped[index], time: answer.time,
    }));
    const file = {format: data.format, version: data.version, env: data.env, name: sitting.name, sitting: sitting.id, answers};
    // Short lines of ASCII with no indent come through a mail program or a web form unharmed.
    const escaped = letter => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0");
    return JSON.stringify(file, null, 1).replace(/^ +/gm, "").replace(/[\u007f-\uffff]/g, escaped) + "\n";
  }

  $("unstored").hidden = attempt(() => { localStorage.setItem(tab, ""); localStorage.removeItem(tab); }) !== null;
  addEventListener("beforeunload", event => {
    if ([...unstored.values()].some(sitting => sitting.answers.length)) event.preventDefault();
  });
  return {
    find, keep, begin, renamed, refreshed, text,
    // Only this tab knows who is answering, so whoever opens the page next is asked for a name.
    inThisTab: () => find(attempt(() => sessionStorage.getItem(tab)) ?? ""),
    seat: name => attempt(() => sessionStorage.setItem(tab, name)),
  };
})();
