"""From a policy to checked C: import, quantise, render, compile, count cycles."""
