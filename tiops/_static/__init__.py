"""Static mode: Programs list calls, and an Executor replays them into a graph when the shapes are known."""
