// Plays a job's previews. The page's refresh leaves the player alone, and only feeds it new lists.

import { ask } from "./server.js";

const LOADED_AHEAD = 24;
let player;

export async function feedFlipBook() {
  const form = document.querySelector("[data-flip-book]");
  if (player?.form !== form) {
    player?.pause();
    player = form && new Player(form);
  }
  // An ended job gets no more pictures, unless it is reopened and ends anew.
  const ended = form?.closest("[data-ended]")?.dataset.ended;
  if (!form || (ended && ended === player.ended)) return;
  const fed = player;
  const response = await ask(form.dataset.flipBook);
  if (!response?.ok) return;
  fed.ended = ended;
  fed.take(JSON.parse(response.content));
}

class Player {
  sequences = [];
  pictures = [];
  index = 0;
  images = new Map(); // by preview id: the one shown, and the next few
  animation = null;

  constructor(form) {
    this.form = form;
    this.controls = form.elements;
    this.screen = form.querySelector(".screen");
    const { play, position, sequence } = this.controls;
    play.addEventListener("click", () => this.toggle());
    this.screen.addEventListener("click", () => this.toggle());
    position.addEventListener("input", () => this.stopAt(position.valueAsNumber));
    sequence.addEventListener("change", () => this.choose());
    form.addEventListener("keydown", (event) => this.press(event));
    form.addEventListener("submit", (event) => event.preventDefault());
  }

  take({ sequences, is_cut }) {
    const menu = this.controls.sequence;
    const names = sequences.map(({ name }) => name);
    if (String(names) !== String(this.sequences.map(({ name }) => name))) {
      const chosen = menu.value;
      menu.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
    }
    this.sequences = sequences;
    menu.hidden = names.length < 2;
    this.form.hidden = !names.length;
    this.form.querySelector(".cut").hidden = !is_cut;
    this.choose();
  }

  // Stays on the picture that is shown, also when earlier frames arrive or it is rendered again.
  choose() {
    const shown = this.pictures[this.index];
    this.pictures = this.sequences[this.controls.sequence.selectedIndex]?.pictures ?? [];
    if (!this.pictures.length) return this.pause();
    const same = this.pictures.findIndex((it) => it.name === shown?.name && it.task_id === shown.task_id);
    this.controls.position.max = this.pictures.length - 1;
    this.show(same < 0 ? Math.min(this.index, this.pictures.length - 1) : same);
  }

  show(index) {
    const count = this.pictures.length;
    this.index = (index + count) % count;
    const { id, name, task_id, is_outdated } = this.pictures[this.index];
    this.loadAhead();
    const image = this.images.get(id);
    image.alt = name;
    if (this.screen.firstChild !== image) this.screen.replaceChildren(image);
    this.controls.position.value = this.index;
    this.controls.position.ariaValueText = name;
    const link = this.form.querySelector("a");
    link.href = `/tasks/${task_id}`;
    if (link.textContent !== name) link.textContent = name;
    const original = this.form.querySelector("[data-download]");
    if (original) original.href = `/tasks/${task_id}/picture?${new URLSearchParams({ name })}`;
    this.form.querySelector("mark").hidden = !is_outdated;
    this.form.querySelector(".place").textContent = `${(this.index + 1).toLocaleString()} of ${count.toLocaleString()}`;
  }

  loadAhead() {
    const kept = new Map();
    for (let ahead = 0; ahead <= LOADED_AHEAD; ahead++) {
      const { id } = this.pictures[(this.index + ahead) % this.pictures.length];
      const known = kept.get(id) ?? this.images.get(id);
      kept.set(id, known ?? Object.assign(new Image(), { src: `${this.form.dataset.previews}/${id}` }));
    }
    // Scrubbing would otherwise leave the picture that is wanted behind hundreds of requests.
    for (const [id, image] of this.images) if (!kept.has(id) && !image.complete) image.removeAttribute("src");
    this.images = kept;
  }

  toggle() {
    if (this.animation) return this.pause();
    this.stopAt(this.index);
    this.controls.play.textContent = "Pause";
    let due = null;
    const tick = (now) => {
      const period = 1000 / this.controls.rate.value;
      const next = this.pictures[(this.index + 1) % this.pictures.length];
      due ??= now + period;
      // A slow network slows the play. It never drops a frame, which may be the bad one.
      if (now >= due && this.images.get(next.id).complete) {
        this.show(this.index + 1);
        due = Math.max(due + period, now);
      }
      this.animation = requestAnimationFrame(tick);
    };
    this.animation = requestAnimationFrame(tick);
  }

  pause() {
    cancelAnimationFrame(this.animation);
    this.animation = null;
    this.controls.play.textContent = "Play";
  }

  stopAt(index) {
    this.pause();
    this.show(index);
  }

  press(event) {
    if (event.target.matches("select") || event.altKey || event.ctrlKey || event.metaKey) return;
    const index = { ArrowLeft: this.index - 1, ArrowRight: this.index + 1, Home: 0, End: -1 }[event.key];
    if (index !== undefined) this.stopAt(index);
    else if (event.key === " " && !event.target.matches("button")) this.toggle();
    else return;
    event.preventDefault();
  }
}
