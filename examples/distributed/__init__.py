"""DQN on CartPole with a Reverb server, two actors and a learner: see docs/distributed.md."""
