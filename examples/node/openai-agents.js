// An agent on OpenAI Agents, with a cap and a ten-minute deadline.
//
//   loopsim run -- node openai-agents.js
import { Agent, run, tool } from "@openai/agents";
import { z } from "zod";

const search = tool({
  name: "search",
  description: "Search the archive.",
  parameters: z.object({ query: z.string() }),
  execute: async ({ query }) => `Three documents mention ${query}.`,
});

const agent = new Agent({ name: "Researcher", instructions: "Be thorough.", tools: [search] });
const findings = [];
agent.on("agent_tool_end", (context, tool, result) => findings.push(result));

try {
  const signal = AbortSignal.timeout(600_000);
  const result = await run(agent, process.env.LOOPSIM_TASK, { maxTurns: 12, signal });
  console.log(result.finalOutput);
} catch (error) {
  console.error(`Stopped: ${error.message}`);
  console.log(findings.join("\n"));
  process.exitCode = 1;
}
