"""An agent with a tool, graded by its environment. Any argument of TRL's `GRPOConfig` can follow.

python examples/environment.py --model Qwen/Qwen3-0.6B --max_steps 500

The model's chat template must take tools. `liftrl train lab-tools` shows the same with no download.
"""

from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, TrlParser

from liftrl.eval import DriftCallback
from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer

ASK = "When you stop, give the probability that you found it, from 0 to 1, between <confidence> and </confidence>. "


class GuessTheNumber:
    def reset(self, secret, most, **_):
        self.secret, self.guesses = secret, []
        return f"Find my number, from 1 to {most}. You have five guesses, and your last is your answer."

    def guess(self, number: int) -> str:
        """Guess the number. The fifth guess gets no hint.

        Args:
            number: Your guess.
        """
        self.guesses.append(number)
        return "No more hints." if len(self.guesses) >= 5 else "At most that." if self.secret <= number else "Higher."

    def get_reward(self):
        return self.guesses[:5][-1:] == [self.secret]


if __name__ == "__main__":
    parser = TrlParser(GRPOConfig)
    parser.add_argument("--model", default="Qwen/Qwen3-0.6B")
    parser.add_argument("--held_out", type=int, default=100)
    parser.set_defaults(output_dir="runs/environment", report_to="wandb", scale_rewards="none", learning_rate=1e-4)
    args, own = parser.parse_args_into_dataclasses()

    prompt = [{"role": "user", "content": ASK}]
    games = [{"prompt": prompt, "most": most, "secret": n + 1} for most in range(8, 64) for n in range(most)]
    rows = Dataset.from_list(games).train_test_split(own.held_out, seed=0)
    LiftGRPOTrainer(
        own.model,
        environment_factory=GuessTheNumber,
        reward_funcs=LiftReward(correctness="environment", beta=0),
        callbacks=[DriftCallback(rows["test"])],
        args=args,
        train_dataset=rows["train"],
        peft_config=LoraConfig(r=16, target_modules="all-linear"),
    ).train()
