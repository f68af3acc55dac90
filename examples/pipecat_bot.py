"""Corrects a scripted caller in a Pipecat pipeline, offline: `python examples/pipecat_bot.py`.

In a real bot, `transport.input()` and the STT service precede `rehear`, and the LLM follows the user aggregator.
"""

import asyncio

from pipecat.frames.frames import EndFrame, TranscriptionFrame
from pipecat.pipeline.pipeline import Pipeline as PipecatPipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from rehear.models import Pipeline, Result
from rehear.models.serving.pipecat import RehearProcessor


async def main() -> None:
    context = LLMContext()
    # The default strategy detects the end of a turn in audio, which this script does not have.
    strategies = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy()])
    aggregators = LLMContextAggregatorPair(
        context, user_params=LLMUserAggregatorParams(user_turn_strategies=strategies)
    )

    rehear = RehearProcessor(Pipeline.from_names(["Naturita", "Rosepine"]), aggregators.user(), timeout_seconds=30)
    worker = PipelineWorker(PipecatPipeline([rehear, aggregators.user(), aggregators.assistant()]), enable_rtvi=False)

    async def print_result(processor: RehearProcessor, result: Result) -> None:
        print("LLM context:", context.messages)
        print("repairs:", [(repair.heard, repair.text) for repair in result.repairs])
        await worker.queue_frame(EndFrame())

    rehear.add_event_handler("on_result", print_result)
    await worker.queue_frame(TranscriptionFrame("A ticket to Naturitta, please.", "caller", "", finalized=True))
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    asyncio.run(main())
