// Virtual time for a Node process. It stands still while the process works, and jumps to the next
// timer when the process has nothing else to do.
"use strict";
const timers = require("node:timers");
const promises = require("node:timers/promises");
const { AsyncResource } = require("node:async_hooks");
const { syncBuiltinESMExports } = require("node:module");
const { promisify } = require("node:util");

const real = { setTimeout, clearTimeout, setImmediate };
const LONGEST_MS = 2 ** 31 - 1;
const pending = new Map(); // by id, in the order in which they were set
let now = 0;
let ids = 0;
let holds = 0;
let reads = 0; // of the clock, since a timer last fired
let alarm;
let beforeJump;

class Timer {
  constructor(callback, delay, { repeats = false, isFake = false } = {}) {
    Object.assign(this, { id: ++ids, callback: AsyncResource.bind(callback), delay, repeats, isFake });
    this.ref().refresh();
  }
  refresh() {
    this.due = now + this.delay;
    pending.delete(this.id);
    pending.set(this.id, this);
    arm();
    return this;
  }
  close() {
    pending.delete(this.id);
    return this;
  }
  ref() {
    return Object.assign(this, { referenced: true });
  }
  unref() {
    return Object.assign(this, { referenced: false });
  }
  hasRef() {
    return this.referenced;
  }
  [Symbol.toPrimitive]() {
    return this.id;
  }
}

const waiting = () => [...pending.values()];
const earliest = () => waiting().reduce((a, b) => (a && a.due <= b.due ? a : b), undefined);

// An open server or child process keeps the event loop from ever running dry. A wait on one of
// loopsim's fakes is skipped all the same; any other timer then takes its real time.
function arm() {
  real.clearTimeout(alarm);
  const next = !holds && earliest();
  if (next) {
    const delay = waiting().some((timer) => timer.isFake) ? 2 : next.due - now;
    alarm = real.setTimeout(jumpUnlessWorking, Math.min(delay, LONGEST_MS)).unref();
  }
}

function jumpUnlessWorking() {
  process.getActiveResourcesInfo().some((kind) => /Req|Immediate/.test(kind)) ? arm() : jump();
}

async function jump() {
  const next = earliest();
  if (!next) return;
  if (next.due > now) await hold(beforeJump(next));
  real.setImmediate(() => {
    if (!holds && next === earliest()) {
      now = Math.max(now, next.due);
      reads = 0;
      next.repeats ? next.refresh() : next.close();
      next.callback();
    }
    arm();
  });
}

// Time stands still until this real work is done.
function hold(work) {
  holds += 1;
  arm();
  return work.finally(() => {
    holds -= 1;
    arm();
  });
}

function sleep(delay, signal, { ref = true, isFake = false } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => (timer.close(), reject(signal.reason));
    const wake = () => (signal?.removeEventListener("abort", abort), resolve());
    const timer = new Timer(wake, delay, { isFake });
    if (!ref) timer.unref();
    signal?.addEventListener("abort", abort, { once: true });
  });
}

const inRange = (delay) => (delay >= 1 && delay <= LONGEST_MS ? Math.trunc(delay) : 1);

function replaceTimers() {
  const set = (repeats) => (callback, delay, ...args) =>
    new Timer(() => callback(...args), inRange(delay), { repeats });
  const clear = (timer) => void (pending.delete(Number(timer)) || real.clearTimeout(timer));
  const fakes = { setTimeout: set(false), setInterval: set(true), clearTimeout: clear, clearInterval: clear };
  promises.setTimeout = (delay, value, options = {}) =>
    sleep(inRange(delay), options.signal, options).then(() => value);
  promises.setInterval = async function* (...args) {
    for (;;) yield await promises.setTimeout(...args);
  };
  promises.scheduler.wait = (delay, options) => promises.setTimeout(delay, undefined, options);
  fakes.setTimeout[promisify.custom] = promises.setTimeout;
  Object.assign(globalThis, fakes);
  Object.assign(timers, fakes);
  syncBuiltinESMExports();
  AbortSignal.timeout = (delay) => {
    const controller = new AbortController();
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
    new Timer(() => controller.abort(reason), delay).unref();
    return controller.signal;
  };
}

function replaceClocks() {
  const epoch = Date.now();
  // A loop that spins on the clock would never end, so after many reads each one takes time.
  const read = () => (now += ++reads > 100_000 ? 1 : 0);
  Date.now = () => epoch + Math.floor(read());
  globalThis.Date = new Proxy(Date, {
    construct: (kind, args, as) => Reflect.construct(kind, args.length ? args : [Date.now()], as),
  });
  performance.now = read;
  process.uptime = () => read() / 1e3;
  process.hrtime = ([seconds, nanos] = [0, 0]) => {
    const since = read() * 1e6 - seconds * 1e9 - nanos;
    return [Math.floor(since / 1e9), Math.floor(since % 1e9)];
  };
  process.hrtime.bigint = () => BigInt(Math.floor(read() * 1e6));
}

// `announce(timer)` is awaited before time jumps to that timer.
function install(announce) {
  beforeJump = announce;
  replaceTimers();
  replaceClocks();
  const emit = process.emit;
  process.emit = function (event, ...args) {
    if (event === "beforeExit" && waiting().some((timer) => timer.referenced)) return void jump();
    return emit.call(this, event, ...args);
  };
}

module.exports = { install, hold, sleep, now: () => now };
