// Elbowroom's plug-in for OpenCode. Python fits the whole history before each request.
import { Bridge, isInstalled, readLaunch, recent, resolved } from "./bridge.js";

const MOST_SESSIONS = 32;
const UNKNOWN_WINDOW = 128_000;
const MOST_OUTPUT_TOKENS = 32_000; // OpenCode keeps this much of the window for the reply
const NOTES_TITLE = "Notes for Elbowroom"; // `elbowroom cost` knows the session by it

const isSummary = ({ info }) => info.summary === true && info.finish && !info.error;
const newestUser = (messages) => messages.findLast(({ info }) => info.role === "user")?.info;
const textOf = (parts) => parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");

// OpenCode goes on with the list that it gave, so it is changed in place.
function replace(messages, view, sessionID) {
  const whole = view.map(({ info, parts }, at) => ({ info: { id: `msg_elbowroom${at}`, sessionID, ...info }, parts }));
  messages.length = 0;
  for (const message of whole) messages.push(message);
}

export default async function ({ client, directory }) {
  const launch = readLaunch(new URL("./launch.json", import.meta.url));
  if (!isInstalled(launch)) return {};

  const warn = (message) => {
    client.app.log({ body: { service: "elbowroom", level: "warn", message } }).catch(() => {});
    client.tui.showToast({ body: { title: "Elbowroom", message, variant: "warning" } }).catch(() => {});
  };
  const bridge = new Bridge({ ...launch, cwd: directory }, warn);
  const stateOf = recent(MOST_SESSIONS, () => ({}));
  const notesSessions = new Map();
  const windows = new Map();
  const data = async (call) => {
    const { data, error } = await call;
    if (error) throw new Error(`OpenCode refused: ${JSON.stringify(error)}`);
    return data;
  };

  // The size at which OpenCode would compact.
  async function windowOf({ providerID, modelID }) {
    const key = `${providerID}/${modelID}`;
    if (!windows.has(key)) {
      const { providers } = await data(client.config.providers());
      const { context, input, output } = providers.find(({ id }) => id === providerID)?.models[modelID]?.limit ?? {};
      const whole = input || context || UNKNOWN_WINDOW;
      windows.set(key, Math.max(whole - Math.min(output || Infinity, MOST_OUTPUT_TOKENS), whole >> 1));
    }
    return windows.get(key);
  }

  // A plug-in reaches the model only through a session. A child session with the same agent has the same
  // prompt and tools, and the hooks below give it the parent's messages and cache key.
  async function askModel(messages, { sessionID: parentID, agent, model, system, tools }) {
    const { permission } = await data(client.session.get({ path: { id: parentID } }));
    const { id } = await data(client.session.create({ body: { parentID, title: NOTES_TITLE, permission } }));
    const { providerID, modelID, variant } = model;
    const parts = [{ type: "text", text: textOf(messages.at(-1).parts) }];
    const body = { agent, model: { providerID, modelID }, variant, system, tools, parts };
    notesSessions.set(id, { parentID, messages });
    try {
      const reply = await data(client.session.prompt({ path: { id }, body }));
      if (reply.info.finish !== "stop") throw new Error(reply.info.error?.name ?? `it stopped for ${reply.info.finish}`);
      return textOf(reply.parts);
    } finally {
      notesSessions.delete(id);
    }
  }

  // A session for notes gets one request, and runs no tool.
  const endNotes = (id) => client.session.abort({ path: { id } }).catch(() => {});

  async function fit(messages, user, more, ask) {
    const params = { session: user.sessionID, messages, model: user.model.modelID, window: await windowOf(user.model) };
    const { result } = await bridge.call("fit", { ...params, ...more }, ask);
    return { params, view: result && resolved(result, messages) };
  }

  async function fitRequest(messages, state) {
    const user = newestUser(messages);
    const { view } = await fit(messages, user, {}, (asked) => askModel(resolved(asked, messages), user));
    if (view) {
      state.last = { view, first: messages[0].info.id, newest: messages.at(-1).info.id };
      return view;
    }
    // The whole history may be far larger than the window, so without Python the last view grows.
    const at = messages.findIndex(({ info }) => info.id === state.last?.newest);
    return at >= 0 && messages[0].info.id === state.last.first && [...state.last.view, ...messages.slice(at + 1)];
  }

  // OpenCode is about to have these messages summarised. It leaves out its last summary, which the digest needs.
  async function fitForSummary(messages, state, id) {
    const stored = await data(client.session.messages({ path: { id } }));
    const history = [...stored.filter(isSummary).slice(-1), ...messages];
    const { params, view } = await fit(history, newestUser(stored), { record: false });
    state.compaction = view && { params, texts: [] };
    return view;
  }

  async function waitingFor(id) {
    const { parentID } = await data(client.session.get({ path: { id } }));
    if (parentID || (await data(client.session.messages({ path: { id }, query: { limit: 1 } }))).length) return;
    return (await bridge.call("waiting", { session: id })).result;
  }

  const tools = launch.tools.map(({ name, description, parameters }) => {
    const execute = (args, { sessionID }) => bridge.tool(sessionID, name, args);
    return [name, { description, args: parameters.properties, execute }];
  });

  return {
    tool: Object.fromEntries(tools),
    dispose: async () => bridge.close(),

    // OpenCode would make every argument a required one.
    "tool.definition": async ({ toolID }, output) => {
      const own = launch.tools.find(({ name }) => name === toolID);
      if (own) output.jsonSchema = own.parameters;
    },

    "experimental.chat.messages.transform": async (_, { messages }) => {
      const id = messages[0]?.info.sessionID;
      const notes = notesSessions.get(id);
      if (notes?.isSent) return await endNotes(id);
      if (notes) {
        notes.isSent = true;
        return replace(messages, notes.messages, id);
      }
      if (!id) return;
      const state = stateOf(id);
      const isForSummary = state.isCompacting;
      state.isCompacting = state.compaction = undefined;
      // An error in a hook would end the user's turn.
      const view = await (isForSummary ? fitForSummary : fitRequest)(messages, state, id).catch((error) => {
        warn(`the work goes on without it: ${error.message}`);
      });
      if (view) replace(messages, view, id);
    },

    // OpenCode has no session before its first prompt, so that is when unfinished work is mentioned.
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const notice = await waitingFor(sessionID).catch(() => {});
      if (!notice?.for_model) return;
      const toast = { title: "Elbowroom", message: notice.for_user, variant: "info", duration: 15_000 };
      client.tui.showToast({ body: toast }).catch(() => {});
      const id = `${parts.at(-1)?.id ?? "prt_"}elbowroom`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text: notice.for_model, synthetic: true });
    },

    "experimental.session.compacting": async ({ sessionID }) => {
      stateOf(sessionID).isCompacting = true;
    },

    "experimental.text.complete": async ({ sessionID }, output) => {
      const { compaction } = stateOf(sessionID);
      if (!compaction) return;
      compaction.texts.push(output.text);
      const { result } = await bridge.call("compact", { ...compaction.params, summary: compaction.texts.join("\n\n") });
      output.text = result ?? output.text;
    },

    "tool.execute.before": async ({ sessionID }) => {
      if (!notesSessions.has(sessionID)) return;
      endNotes(sessionID);
      throw new Error("No tool runs while notes are written.");
    },

    "chat.params": async ({ sessionID }, { options }) => {
      const notes = notesSessions.get(sessionID);
      for (const key of notes ? Object.keys(options) : []) {
        if (options[key] === sessionID) options[key] = notes.parentID;
      }
    },

    "chat.headers": async ({ sessionID }, { headers }) => {
      const notes = notesSessions.get(sessionID);
      if (notes) Object.assign(headers, { "x-session-affinity": notes.parentID, "X-Session-Id": notes.parentID });
    },
  };
}
