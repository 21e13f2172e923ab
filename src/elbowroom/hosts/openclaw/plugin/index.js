import { Bridge, isInstalled, readLaunch } from "./bridge.js";
import { Engine } from "./engine.js";

// OpenClaw loads and registers a plug-in several times in one process; they all share one Python.
const SHARED = Symbol.for("elbowroom.engine");

async function delegate(params) {
  const { delegateCompactionToRuntime } = await import("openclaw/plugin-sdk/core");
  return await delegateCompactionToRuntime(params);
}

export default function register(api) {
  const launch = readLaunch(new URL("./launch.json", import.meta.url));
  const warn = (message) => api.logger.warn(`elbowroom: ${message}`);
  const complete = async (prompt) => {
    const request = { messages: [{ role: "user", content: prompt }], purpose: "notes before a fold" };
    const { text, stopReason = "stop" } = await api.runtime.llm.complete(request);
    return stopReason === "stop" ? text : null;
  };
  const engine = (globalThis[SHARED] ??= new Engine(new Bridge(launch, warn), delegate, complete));

  api.registerContextEngine("elbowroom", () => engine.contextEngine());
  // OpenClaw's settings name the engine, so that stays even when Elbowroom is gone. It passes everything on.
  if (!isInstalled(launch)) return;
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
