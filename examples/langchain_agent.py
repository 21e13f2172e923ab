"""A LangChain agent that stays within 8,000 tokens. Each argument is one turn of the user's.

pip install ".[langchain]" langchain-openai
OPENAI_API_KEY=... python examples/langchain_agent.py "Read every file here." "Which is the oddest?"
"""

import sys

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from workspace import INSTRUCTIONS, read_file, show_log

from elbowroom.hosts.langchain import ElbowroomMiddleware

agent = create_agent(
    "openai:gpt-6.1-sol",
    tools=[read_file, show_log],
    system_prompt=INSTRUCTIONS,
    middleware=[ElbowroomMiddleware(budget=8_000)],
    checkpointer=InMemorySaver(),
)
for prompt in sys.argv[1:]:
    state = agent.invoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "example"}})
    print(state["messages"][-1].text)
