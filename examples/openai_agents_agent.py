"""An OpenAI Agents SDK agent that stays within 8,000 tokens. Each argument is one turn of the user's.

pip install ".[openai-agents]"
OPENAI_API_KEY=... python examples/openai_agents_agent.py "Read every file here." "Which is the oddest?"
"""

import sys

from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from workspace import INSTRUCTIONS, read_file, show_log

from elbowroom.hosts.openai_agents import ElbowroomFilter

agent = Agent(
    name="Reader",
    model="gpt-6.1-sol",
    instructions=INSTRUCTIONS,
    tools=[function_tool(read_file), function_tool(show_log)],
)
config = ElbowroomFilter(budget=8_000).attach(agent, RunConfig(tracing_disabled=True))
session = SQLiteSession("example")
for prompt in sys.argv[1:]:
    print(Runner.run_sync(agent, prompt, session=session, run_config=config, max_turns=100).final_output)
