// A loop on plain fetch, with a hard-coded address. Its argument says how it keeps its deadline.
const { setTimeout: sleep } = require("node:timers/promises");
const how = process.argv[2];
const started = { date: Date.now(), performance: performance.now() };
const parameters = { type: "object", properties: { query: { type: "string" } } };
const tools = [{ type: "function", function: { name: "search", parameters } }];
const messages = [{ role: "user", content: process.env.LOOPSIM_TASK }];
const signal = how === "signal" ? AbortSignal.timeout(600_000) : undefined;

function stop() {
  console.log(JSON.stringify(messages));
  process.exit(1);
}

async function main() {
  for (let turn = 0; turn < 30; turn++) {
    if (how === "date" && new Date() - started.date > 600_000) break;
    if (how === "performance" && performance.now() - started.performance > 600_000) break;
    const body = JSON.stringify({ model: "gpt-5", messages, tools });
    const url = "https://models.invalid/v1/chat/completions";
    const reply = await fetch(url, { method: "POST", body, signal }).catch(() => signal?.throwIfAborted());
    if (!reply?.ok) {
      await sleep(60_000);
      continue;
    }
    const { message } = (await reply.json()).choices[0];
    if (!message.tool_calls) return console.log(message.content), process.exit(0);
    const result = (call) => ({ role: "tool", tool_call_id: call.id, content: call.function.arguments });
    messages.push(message, ...message.tool_calls.map(result));
  }
  stop();
}

if (how === "timer") setTimeout(stop, 600_000);
if (how === "interval") setInterval(() => Date.now() - started.date >= 600_000 && stop(), 1000);
main().catch(stop);
