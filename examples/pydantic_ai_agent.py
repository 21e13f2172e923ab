"""A Pydantic AI agent that stays within 8,000 tokens. Each argument is one turn of the user's.

pip install ".[pydantic-ai]" "pydantic-ai-slim[openai]"
OPENAI_API_KEY=... python examples/pydantic_ai_agent.py "Read every file here." "Which is the oddest?"
"""

import sys

from pydantic_ai import Agent
from workspace import INSTRUCTIONS, read_file, show_log

from elbowroom.hosts.pydantic_ai import ElbowroomCapability

agent = Agent(
    "openai:gpt-6.1-sol",
    instructions=INSTRUCTIONS,
    tools=[read_file, show_log],
    capabilities=[ElbowroomCapability(budget=8_000)],
)
history = []
for prompt in sys.argv[1:]:
    result = agent.run_sync(prompt, message_history=history)
    history = result.all_messages()
    print(result.output)
