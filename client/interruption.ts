let controller: AbortController | undefined;

/**
 * Aborted by Ctrl-C or SIGTERM. Once it has been asked for, the first such signal no longer ends the process: the
 * command is to wind up. A second one does.
 */
export function interruption(): AbortSignal {
  if (!controller) {
    const created = (controller = new AbortController());
    const onSignal = () => (created.signal.aborted ? process.exit(1) : created.abort());
    process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  }
  return controller.signal;
}
