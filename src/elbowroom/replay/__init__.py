"""Play a recorded conversation again under each policy, and score what each would have sent."""
