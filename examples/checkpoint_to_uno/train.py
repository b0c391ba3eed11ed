"""Make a checkpoint as Stable-Baselines3 users do: PPO on CartPole, with normalised inputs."""

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

environments = VecNormalize(make_vec_env("CartPole-v1", n_envs=16, seed=0))
model = PPO(
    "MlpPolicy",
    environments,
    n_steps=64,
    batch_size=256,
    learning_rate=3e-3,
    policy_kwargs={"net_arch": [16, 16]},
    seed=0,
)

# Fixed point needs to know how large each input gets, so keep what training saw.
seen = []


def keep_observations(*_):
    seen.append(environments.get_original_obs())
    return True


model.learn(30_000, callback=keep_observations)
model.save("cartpole.zip")
environments.save("statistics.pkl")
np.save("observations.npy", np.concatenate(seen))
