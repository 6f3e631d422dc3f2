"""Tune a question-answering pipeline on a budget of $15. It needs no account: the paid service is a local stand-in.

Each trial answers up to 400 questions, in chunks of 20. Its accuracy is noisy, and its price varies a hundredfold with
the settings, so most trials are paused after a chunk or two. To tune a real pipeline, replace `answer` and `QUESTIONS`.
"""

import asyncio
import math
import random
from collections import Counter

import boxwise as bw

CHUNKS, CHUNK_SIZE = 20, 20
QUESTIONS = [{"id": n, "difficulty": random.Random(n).gauss(0, 1), "answer": "A"} for n in range(CHUNKS * CHUNK_SIZE)]
SPACE = {
    "model": bw.Ordinal(["small", "medium", "large"], cheap="small"),
    "passages": bw.Int(1, 16, log=True, cheap=1),  # retrieved for each question
    "examples": bw.Int(0, 8, cheap=0),  # in the prompt
    "reasoning": bw.Choice([False, True], cheap=False),
    "votes": bw.Ordinal([1, 3], cheap=1),
    "temperature": bw.Float(0, 1.5),
}


class StandInService:
    """It charges by the token, takes a moment to reply, and is right more often with a better model and prompt."""

    def __init__(self, seed=0):
        self.bill, self._random = 0.0, random.Random(seed)

    async def complete(self, question, model, passages, examples, reasoning, temperature):
        skill, dollars_per_million = {"small": (0, 0.15), "medium": (0.9, 0.6), "large": (1.2, 2.5)}[model]
        skill += 0.6 * reasoning + 0.5 * (1 - math.exp(-examples / 2))
        skill -= 0.7 * math.log(passages / 5) ** 2 + (temperature - 0.4) ** 2  # too many passages distract it
        is_right = skill + self._random.gauss(0, 0.5) > question["difficulty"] + 0.7
        tokens = 100 + 200 * passages + 80 * examples + 4 * (150 if reasoning else 10)  # output costs four times more
        self.bill += (dollars := tokens * dollars_per_million / 1e6)
        await asyncio.sleep(self._random.uniform(0.02, 0.1))
        return (question["answer"] if is_right else self._random.choice("BCD")), dollars


service = StandInService()
rate_limit = asyncio.Semaphore(200)  # requests in flight, for all trials together


async def answer(question, votes, **settings):
    """The most common of several replies, and what they cost."""

    async def ask():
        async with rate_limit:
            return await service.complete(question, **settings)

    replies = await asyncio.gather(*(ask() for _ in range(votes)))
    return Counter(text for text, _ in replies).most_common(1)[0][0], sum(dollars for _, dollars in replies)


async def evaluate(params):
    right = 0
    for seen in range(CHUNK_SIZE, len(QUESTIONS) + 1, CHUNK_SIZE):
        chunk = QUESTIONS[seen - CHUNK_SIZE : seen]
        answers = await asyncio.gather(*(answer(question, **params) for question in chunk))
        right += sum(text == question["answer"] for (text, _), question in zip(answers, chunk, strict=True))
        smoothed = (right + 1) / (seen + 2)  # so that a chunk with no mistake still has an error
        stderr = math.sqrt(smoothed * (1 - smoothed) / seen)
        yield bw.Result(right / seen, stderr=stderr, cost=sum(dollars for _, dollars in answers))


if __name__ == "__main__":
    study = bw.maximize(evaluate, SPACE, metric="accuracy", budget=15, steps=CHUNKS, workers=4, timeout="5m", seed=0)
    print(f"The service billed ${service.bill:.2f}, and the study counted ${study.spent:.2f}.")
