// An agent on the Vercel AI SDK, with a ten-minute deadline. By default it stops after 20 steps.
//
//   loopsim run -- node agent.js
//   loopsim run -- node agent.js --uncapped
import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent, tool } from "ai";
import { z } from "zod";

const search = tool({
  description: "Search the archive.",
  inputSchema: z.object({ query: z.string() }),
  execute: async ({ query }) => `Three documents mention ${query}.`,
});

const agent = new ToolLoopAgent({
  model: openai("gpt-5"),
  tools: { search },
  stopWhen: process.argv.includes("--uncapped") ? () => false : undefined,
});

const abortSignal = AbortSignal.timeout(600_000);
const result = await agent.generate({ prompt: process.env.LOOPSIM_TASK, abortSignal });
console.log(result.text);
