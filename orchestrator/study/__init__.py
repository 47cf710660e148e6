"""What happened in a sweep: its goal, its events, their journal, and the state that they give."""
