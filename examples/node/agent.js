// An agent on the Vercel AI SDK, which stops after 20 steps unless it is told otherwise.
//
//   loopsim run --real-tool search -- node agent.js
//   loopsim run --real-tool search -- node agent.js --uncapped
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

const result = await agent.generate({ prompt: process.env.LOOPSIM_TASK });
console.log(result.text);
