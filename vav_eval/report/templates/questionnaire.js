const total = data.questions.length, choices = [...document.querySelectorAll("[data-choice]")];
// In ms. Systems take two taps within 500 for a double one, which is no answer to the question that it brings up.
const TOO_SOON = 700;
let sitting = null, shownAt = 0, renaming = null;

function screen(name) {
  player.pause();
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  $("who").hidden = name === "welcome";
  $("bar").classList.remove("ready");
  scrollTo(0, 0);
  shownAt = performance.now();
}

const tooSoon = () => !$("bar").classList.contains("ready");
const typedName = () => $("name").value.replace(/\p{Cs}/gu, "\ufffd").replace(/\s+/g, " ").trim();

function advise(text, known = false) {
  $("advice").textContent = text;
  $("known").hidden = !known;
  $(known ? "resume" : "name").focus();
}

function welcome() {
  sitting = renaming = null;
  sittings.seat("");
  $("name").value = $("text").value = "";
  $("start").textContent = "Start";
  screen("welcome");
  advise("");
}

function mendName() {
  [renaming, sitting] = [sitting, null];
  $("name").value = renaming.name;
  $("start").textContent = "Change my name";
  screen("welcome");
  advise("Your answers stay yours. If you have sent them already, save and send them again.");
}

function enter(chosen) {
  [sitting, renaming] = [chosen, null];
  sittings.seat(sitting.name);
  $("shown-name").textContent = sitting.name;
  go(sitting.at);
}

function go(index) {
  sitting = sittings.refreshed(sitting);
  sitting.at = index === total ? total : Math.max(0, Math.min(index, sitting.answers.length));
  sittings.keep(sitting);
  if (sitting.at === total) offerFile();
  else ask(sitting.at);
}

function ask(index) {
  const question = data.questions[index], answer = sitting.answers[index];
  const sides = sitting.swapped[index] ? [...question.sides].reverse() : question.sides;
  screen("asking");
  $("count").textContent = `${index + 1} of ${total}`;
  $("done").value = sitting.answers.length;
  $("key").replaceChildren(...question.key.map(([label, image]) =>
    element("li", Object.assign(element("img"), {src: data.images[image], alt: ""}), label)));
  $("remark").textContent = question.note;
  choices.forEach(button => button.setAttribute("aria-pressed", button.dataset.choice === answer?.choice));
  $("back").disabled = !index;
  $("next").disabled = !answer;
  $("stop").disabled = !sitting.answers.length;
  // The wait runs from when the clips can be seen, and the buttons look unready until it is over.
  player.load(question, sides).then(() => {
    const since = shownAt = performance.now();
    setTimeout(() => since === shownAt && $("bar").classList.add("ready"), TOO_SOON);
  });
  $("heading").focus({preventScroll: true});
}

function choose(choice) {
  if (tooSoon()) return;
  sitting = sittings.refreshed(sitting);
  // A later answer has a later time, even if the clock has been put back.
  const time = Math.max(Date.now(), ...sitting.answers.map(answer => answer.time + 1));
  if (sitting.answers[sitting.at]?.choice !== choice) sitting.answers[sitting.at] = {choice, time};
  sittings.keep(sitting);
  go(sitting.at + 1);
}

function offerFile() {
  const count = sitting.answers.length;
  screen("saving");
  $("tally").textContent = count === total
    ? "That was the last question. Thank you! Nobody has your answers until you save them and send the file."
    : `You have answered ${count} of ${total}. You can send those now, and send a new file if you go on later.`;
  $("saved").textContent = $("copied").textContent = "";
  $("text").value = sittings.text(sitting);
  $("download").focus();
}

function download() {
  sitting = sittings.refreshed(sitting);
  $("text").value = sittings.text(sitting);
  const name = `answers-${sitting.name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 30)}-${data.page.slice(0, 4)}.json`;
  const href = URL.createObjectURL(new Blob([$("text").value], {type: "application/json"}));
  // A page is not told whether its download was blocked.
  $("saved").textContent = `Look for ${name} in your downloads, and send it to whoever gave you this page. If you change an answer, save and send it again.`;
  $("by-hand").open = true;
  Object.assign(element("a"), {href, download: name}).click();
}

$("sign-in").onsubmit = event => {
  event.preventDefault();
  const name = typedName(), known = sittings.find(name);
  if (!/[^\p{C}\p{Z}]/u.test(name)) advise("Please give a name first.");
  else if (renaming && (!known?.answers.length || known.id === renaming.id)) enter(sittings.renamed(renaming, name));
  else if (renaming) advise("Somebody has answered under that name in this browser. Please add something to it, such as an initial.");
  else if (!known?.answers.length) enter(known ?? sittings.begin(name));
  else advise(`Somebody has answered ${known.answers.length} of ${total} under that name in this browser. Are those answers yours?`, true);
};
$("name").oninput = () => advise("");
$("resume").onclick = () => enter(sittings.find(typedName()) ?? sittings.begin(typedName()));
$("other").onclick = () => advise("Please add something to your name, such as an initial, to keep your answers apart.");
$("leave").onclick = welcome;
$("rename").onclick = mendName;
choices.forEach(button => button.onclick = () => choose(button.dataset.choice));
$("back").onclick = () => go(sitting.at - 1);
$("next").onclick = () => go(sitting.at + 1);
$("stop").onclick = () => go(total);
$("return").onclick = () => go(Math.min(sitting.answers.length, total - 1));
$("download").onclick = download;
$("copy").onclick = () => {
  $("text").select();
  // navigator.clipboard is missing on a page that is served without https.
  $("copied").textContent = document.execCommand("copy") ? "Copied." : "The text is selected: copy it by hand.";
};

addEventListener("keydown", event => {
  if (!sitting || event.altKey || event.ctrlKey || event.metaKey) return;
  const press = id => () => $(id).click(), [first, equal, second] = choices.map(button => () => button.click());
  const keys = $("asking").hidden ? {u: press("return"), backspace: press("return")} : {
    arrowleft: first, a: first, arrowright: second, b: second, e: equal, "=": equal,
    u: press("back"), backspace: press("back"), n: press("next"), s: press("stop"), r: player.replay, " ": player.toggle,
  };
  const key = event.key.toLowerCase();
  const taken = event.target.matches(key === " " ? "button, summary" : "textarea") || (event.target === $("moment") && key.startsWith("arrow"));
  if (taken || !keys[key]) return;
  event.preventDefault();
  if (!event.repeat) keys[key]();
});

$("stuck").hidden = true;
const seated = sittings.inThisTab();
if (seated) enter(seated);
else welcome();
