"""The DQN. Inference (`agent`) requires only NumPy; training (`training`) requires torch."""
