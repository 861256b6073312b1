import { move, transferableSymbol, valueSymbol } from 'piscina';
import { release } from '../release.js';
import { renderBlocks, type RenderTask } from './render-blocks.js';

/** What the threads of the render pool run. Their rows are handed back, not copied. */
export default function renderInThread(task: RenderTask): unknown {
  const rendered = renderBlocks(task);
  release([task.json]);
  const memory = rendered.blocks.flatMap(({ pieces }) => pieces.map(({ stored }) => stored.buffer));
  return move({ [transferableSymbol]: memory, [valueSymbol]: rendered } as never);
}
