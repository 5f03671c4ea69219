// One stay in the game, which joins the link, the picture, the inputs and the panels.

import { byId } from "./dom.js";
import { Hud } from "./hud.js";
import { Input } from "./input.js";
import { Link } from "./link.js";
import { Picture } from "./picture.js";
import { Rtc } from "./rtc.js";

const PING_MS = 1000;

export class Play {
  /** `on` has remember(visitor) and ended(notice). */
  constructor(game, visitor, on) {
    Object.assign(this, { game, on, comparing: false, listeners: new AbortController() });
    const { signal } = this.listeners;
    this.hud = new Hud(game, visitor.hero > 0);
    this.picture = new Picture(game);
    this.input = new Input(game, (message) => this.sendQuickly(message), signal);
    this.link = new Link(visitor, {
      message: (message) => this.receive(message),
      picture: (blob) => this.picture.showStill(blob).then(() => this.acknowledge()),
      dropped: () => this.drop(),
      ended: (notice) => this.end(notice),
    });
    const ping = () => this.sendQuickly({ type: "ping", time: Math.round(performance.now()) });
    this.pings = setInterval(ping, PING_MS);
    addEventListener("keydown", (event) => this.press(event), { signal });
    document.activeElement?.blur();
  }

  acknowledge() {
    this.link.send({ type: "shown" });
  }

  sendQuickly(message) {
    if (!this.rtc?.send(message)) this.link.send(message);
  }

  receive(message) {
    if (message.type === "welcome") this.begin(message);
    if (message.type === "answer") this.rtc.accept(message.sdp);
    if (message.type === "pong") this.picture.showMeters(message);
    if (message.type === "level") this.hud.enter(message);
    if (message.type === "status") {
      const { columns, kinds } = this.game;
      message.characters = message.characters.map((row, slot) => ({
        slot,
        ...Object.fromEntries(columns.map((name, at) => [name, row[at]])),
      }));
      message.boss = message.characters.find(({ kind }) => kinds[kind].name === "boss");
      this.watching = !message.playing;
      this.input.see(message);
      this.hud.show(message);
    }
  }

  begin(welcome) {
    this.on.remember(this.link.visitor);
    this.link.send({ type: "compare", on: this.comparing });
    this.rtc = new Rtc(byId("video"), welcome.ice, {
      signal: (message) => this.link.send(message),
      route: (route) => this.picture.setRoute(route),
    });
  }

  press(event) {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.code === "KeyC") {
      this.comparing = !this.comparing;
      this.link.send({ type: "compare", on: this.comparing });
    } else if (event.code === "Space" && this.watching) {
      this.link.send({ type: "follow" });
    } else if (event.code === "Escape") {
      this.link.send({ type: "leave" });
      this.link.abandon();
      this.end();
    }
  }

  drop() {
    this.rtc?.close();
    this.input.release();
    this.picture.setRoute("lost");
    this.hud.banner("Connection lost", "Reconnecting…");
  }

  end(notice) {
    this.rtc?.close();
    this.picture.close();
    this.listeners.abort();
    clearInterval(this.pings);
    this.on.ended(notice);
  }
}
