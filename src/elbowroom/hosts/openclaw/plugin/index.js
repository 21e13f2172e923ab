import { readFileSync } from "node:fs";

import { Engine } from "./engine.js";
import { Python } from "./python.js";

// OpenClaw loads and registers a plug-in several times in one process; they all share one Python.
const SHARED = Symbol.for("elbowroom.engine");

async function delegate(params) {
  const { delegateCompactionToRuntime } = await import("openclaw/plugin-sdk/core");
  return await delegateCompactionToRuntime(params);
}

export default function register(api) {
  // `elbowroom install openclaw` writes this file: how to start Python, and the tools' definitions.
  const launch = JSON.parse(readFileSync(new URL("./launch.json", import.meta.url), "utf8"));
  const warn = (message) => api.logger.warn(`elbowroom: ${message}`);
  const engine = (globalThis[SHARED] ??= new Engine(new Python(launch, warn), warn, delegate));

  api.registerContextEngine("elbowroom", () => engine.contextEngine());
  api.on("llm_input", (event) => engine.seePrompt(event));
  api.registerAgentToolResultMiddleware((event, context) => engine.shrink(event, context), {
    runtimes: ["openclaw"],
  });
  for (const tool of launch.tools) {
    const factory = ({ sessionId }) => ({
      ...tool,
      label: tool.name,
      catalogMode: "direct-only",
      execute: (_id, args) => engine.answer(sessionId, tool.name, args),
    });
    api.registerTool(factory, { name: tool.name });
  }
}
