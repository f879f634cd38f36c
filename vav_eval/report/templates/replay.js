// A notebook runs this once for each report, so it takes only the replays that are not yet live.
document.querySelectorAll(".vav-report .replay:not(.live)").forEach(root => {
  const script = JSON.parse(root.dataset.script), images = root.dataset.images.split(" ");
  const slider = root.querySelector("input"), button = root.querySelector(".play");
  const last = script.moments.length - 1;

  function show(index) {
    root.querySelectorAll(".take").forEach((take, number) => {
      const texts = script.texts[number], at = Math.min(index, texts.length - 1);
      const status = take.querySelector(".status"), image = take.querySelector("img");
      status.textContent = texts[at];
      status.classList.toggle("over", at === texts.length - 1);
      if (image) image.src = images[script.shots[number][at]];
    });
    root.querySelector(".moment").textContent = script.moments[index];
    slider.setAttribute("aria-valuetext", script.moments[index]);
    root.style.setProperty("--now", script.across[index] + "%");
    root.classList.toggle("turning", index === script.turn);
  }

  const {now, pause, toggle, seek} = playback(slider, {
    show,
    seconds: index => script.seconds[index],
    announce: playing => button.textContent = playing ? "Pause" : "Play",
  });
  root.ontoggle = () => root.open || pause();
  button.onclick = toggle;
  root.querySelectorAll(".take img").forEach(image => image.onclick = () => {
    slider.focus({preventScroll: true}); // So that Space and the arrow keys go on from there.
    toggle();
  });
  root.querySelectorAll(".jump").forEach(jump => jump.onclick = () => seek(script.turn));
  root.querySelector(".controls").onkeydown = event => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const to = {ArrowLeft: now() - 1, ArrowRight: now() + 1, Home: 0, End: last, t: script.turn};
    if (event.key === " " && event.target === slider) toggle();
    else if (typeof to[event.key] === "number") seek(to[event.key]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  root.querySelectorAll(".area").forEach(area => {
    const scrub = event => {
      const box = area.getBoundingClientRect(), x = 100 * (event.clientX - box.left) / box.width;
      const gaps = script.across.map(each => Math.abs(each - x));
      seek(gaps.indexOf(Math.min(...gaps)));
    };
    // A finger that lands here may mean to scroll, so it counts only once it taps or moves sideways.
    let landed = null;
    area.onpointerdown = event => {
      landed = event;
      if (event.pointerType !== "touch" && event.buttons === 1) scrub(event);
    };
    area.onpointermove = event => {
      const [across, down] = ["clientX", "clientY"].map(axis => Math.abs(event[axis] - landed?.[axis]));
      if (event.buttons === 1 && (event.pointerType !== "touch" || across > Math.max(8, down))) scrub(event);
    };
    area.onclick = scrub;
  });
  root.classList.add("live");
  seek(last);
});
