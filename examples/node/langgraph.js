// An agent on LangGraph.js, with a cap and a ten-minute deadline. Each turn is two graph steps.
//
//   loopsim run -- node langgraph.js
import { tool } from "@langchain/core/tools";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { z } from "zod";

const search = tool(async ({ query }) => `Three documents mention ${query}.`, {
  name: "search",
  description: "Search the archive.",
  schema: z.object({ query: z.string() }),
});

const agent = createReactAgent({ llm: new ChatOpenAI({ model: "gpt-4.1" }), tools: [search] });
let messages = [{ role: "user", content: process.env.LOOPSIM_TASK }];

try {
  const limits = { recursionLimit: 24, signal: AbortSignal.timeout(600_000) };
  for await (const state of await agent.stream({ messages }, { ...limits, streamMode: "values" })) {
    messages = state.messages;
  }
  console.log(messages.at(-1).text);
} catch (error) {
  console.error(`Stopped: ${error.message}`);
  console.log(messages.map((message) => message.text).join("\n"));
  process.exitCode = 1;
}
