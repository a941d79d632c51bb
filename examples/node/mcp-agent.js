// An agent that takes its tools from an MCP server, and hands back its work when it is stopped.
//
//   loopsim run -- node mcp-agent.js
import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs } from "ai";

const mcp = await createMCPClient({
  transport: { type: "http", url: process.env.LOOPSIM_MCP_URL },
});
const findings = [];

try {
  const result = await generateText({
    model: openai("gpt-5"),
    tools: await mcp.tools(),
    prompt: process.env.LOOPSIM_TASK,
    stopWhen: stepCountIs(10),
    onStepFinish: (step) => findings.push(...step.toolResults.map((each) => each.output)),
  });
  if (result.finishReason !== "stop" || !result.text) {
    throw new Error(`no answer (${result.finishReason})`);
  }
  console.log(result.text);
} catch (error) {
  console.error(`Stopped: ${error.message}`);
  console.log(JSON.stringify(findings));
  process.exitCode = 1;
} finally {
  await mcp.close();
}
