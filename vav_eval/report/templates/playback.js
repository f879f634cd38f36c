// Steps through the moments of a slider. `show` draws one, `seconds` says for how long it stays,
// and `announce` hears whether it is playing, and whether it is at the end.
function playback(slider, {show, seconds, announce}) {
  let timer = null;
  const now = () => Number(slider.value), over = () => now() === Number(slider.max);

  function go(moment) {
    slider.value = moment; // The slider keeps it within its range.
    show(now());
  }

  function pause() {
    clearTimeout(timer);
    timer = null;
    announce(false, over());
  }

  function play(from) {
    clearTimeout(timer);
    go(from);
    if (over()) return pause();
    if (timer === null) announce(true, false);
    timer = setTimeout(() => play(now() + 1), 1000 * seconds(now()));
  }

  const toggle = () => timer === null ? play(over() ? 0 : now()) : pause();
  const seek = moment => { go(moment); pause(); };
  slider.oninput = () => seek(now());
  return {now, play, pause, toggle, seek};
}
