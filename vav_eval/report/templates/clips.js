const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);

// Plays two clips in step.
const player = (() => {
  const figures = [...$("sides").children], slider = $("moment");
  const canvases = figures.map(figure => figure.querySelector("canvas"));
  let films = null, painted = -1, loads = 0, seconds = 0;

  // A shot is only the part that has changed, so going back starts from the first.
  function show(index) {
    films?.forEach((film, side) => film.slice(index < painted ? 0 : painted + 1, index + 1)
      .forEach(shot => shot && canvases[side].getContext("2d").drawImage(...shot)));
    painted = films ? index : -1;
  }

  const loaded = shot => shot && new Promise(done => {
    const image = Object.assign(element("img"), {onload: () => done([image, shot[1], shot[2]]), onerror: () => $("stuck").hidden = false});
    image.src = data.images[shot[0]];
  });

  const {play, pause, toggle, seek} = playback(slider, {
    show,
    // A moment on the first frame lets the eye find both clips.
    seconds: index => seconds + (index ? 0 : 0.4),
    announce: (playing, over) => $("play").replaceChildren(playing ? "Pause " : over ? "Replay " : "Play ", element("kbd", "Space")),
  });

  async function load(question, clips) {
    const turn = ++loads, [width, height] = question.size;
    films = null;
    canvases.forEach(canvas => Object.assign(canvas, {width, height}));
    seconds = question.seconds;
    slider.max = clips[0].shots.length - 1;
    clips.forEach((clip, side) => figures[side].querySelector(".note").textContent = clip.note);
    $("player").hidden = slider.max === "0";
    $("sides").style.setProperty("--shape", width / height);
    $("sides").classList.toggle("wide", width > 1.3 * height);
    seek(0);
    const ready = await Promise.all(clips.map(clip => Promise.all(clip.shots.map(loaded))));
    if (turn !== loads) return;
    films = ready;
    seek(0);
    if (!matchMedia("(prefers-reduced-motion: reduce)").matches) play(0);
  }

  $("play").onclick = toggle;
  canvases.forEach(canvas => canvas.onclick = toggle);
  // After a drag, the arrow keys should answer again.
  slider.onpointerup = () => setTimeout(() => $("heading").focus({preventScroll: true}));
  return {load, pause, toggle, replay: () => play(0), ready: () => films !== null};
})();

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
