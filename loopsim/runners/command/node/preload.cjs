// Loaded ahead of a Node agent. Its `fetch` goes to loopsim, whatever the address, and loopsim says
// how long each reply takes on the virtual clock. `node.py` is the other end.
"use strict";
const http = require("node:http");
const { isMainThread } = require("node:worker_threads");
const clock = require("./clock.cjs");

const { LOOPSIM_URL, LOOPSIM_MCP_URL } = process.env;
const FETCH_TIMEOUT = 300; // seconds of silence after which Node's own fetch gives up
const QUIET_MS = 10_000; // an interval's ticks are not reported more often than this
const agent = new http.Agent({ keepAlive: true });
const realFetch = globalThis.fetch;
let queue = Promise.resolve();
let reported = 0;

// One at a time, so that parallel calls arrive in the same order in every run.
function inTurn(work) {
  const done = queue.then(work);
  queue = done.catch(() => {});
  return clock.hold(done);
}

function post(message, body) {
  reported = message.now ?? clock.now();
  const about = encodeURIComponent(JSON.stringify({ ...message, now: reported, pid: process.pid }));
  const options = { method: "POST", agent, headers: { "x-loopsim": about } };
  return new Promise((resolve, reject) => {
    const read = async (reply) => resolve(JSON.parse(Buffer.concat(await reply.toArray())));
    http.request(`${LOOPSIM_URL}/_node`, options, read).on("error", reject).end(body);
  });
}

const ask = (message, body) => inTurn(() => post(message, body));
const failure = (message, code) =>
  new TypeError("fetch failed", { cause: Object.assign(new Error(message), { code }) });

async function wait(seconds, signal, limit = FETCH_TIMEOUT) {
  if (seconds) await clock.sleep(Math.min(seconds, limit) * 1e3, signal, { isFake: true });
  signal.throwIfAborted();
  if (seconds > limit) throw failure("Timeout Error", "UND_ERR_HEADERS_TIMEOUT");
}

async function* bodyOf(id, signal) {
  for (let pieces; (pieces = await ask({ read: id })).length; ) {
    for (const [seconds, data] of pieces) {
      await wait(seconds, signal);
      if (data) yield new Uint8Array(Buffer.from(data, "base64"));
    }
  }
}

async function callFakeTool(request) {
  if (request.method !== "POST") return new Response(null, { status: 405 });
  const [reply, body, { seconds }] = await inTurn(async () => {
    const reply = await realFetch(request.url, await initOf(request));
    return [reply, await reply.text(), await post({})];
  });
  await wait(seconds, request.signal);
  return new Response(body || null, reply);
}

const initOf = async (request) => ({ method: "POST", headers: request.headers, body: await request.text() });

async function fetch(input, init) {
  const request = new Request(input, init);
  const { method, url, signal } = request;
  signal.throwIfAborted();
  if (url.startsWith(LOOPSIM_MCP_URL)) return callFakeTool(request);
  const body = request.body && Buffer.from(await clock.hold(request.clone().arrayBuffer()));
  const headers = Object.fromEntries(request.headers);
  const reply = await ask({ send: { method, url, headers, timeout: FETCH_TIMEOUT } }, body);
  if (!reply) return realFetch(request);
  await wait(reply.delay, signal);
  if (reply.dropped) throw failure("other side closed", "UND_ERR_SOCKET");
  const pieces = bodyOf(reply.id, signal);
  const stream = new ReadableStream({
    async pull(controller) {
      const { done, value } = await pieces.next();
      done ? controller.close() : controller.enqueue(value);
      void request; // its signal follows the caller's only for as long as it lives
    },
  });
  return new Response(stream, reply);
}

if (isMainThread && realFetch && LOOPSIM_URL) {
  clock.install(async (timer) => {
    if (!timer.repeats || timer.due - reported >= QUIET_MS) await ask({ now: timer.due });
  });
  globalThis.fetch = fetch;
}
