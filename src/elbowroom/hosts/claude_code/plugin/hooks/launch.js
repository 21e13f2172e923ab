// How the mod starts Python. `elbowroom install` writes its own copy, with a full path.
export default { command: ["elbowroom", "bridge", "claude-code"], project: "" };
