let controller: AbortController | undefined;

/**
 * A signal that Ctrl-C or SIGTERM aborts. After the first call, the first Ctrl-C no longer ends the process, so that
 * the command can clean up. A second Ctrl-C ends it.
 */
export function interruption(): AbortSignal {
  if (!controller) {
    const created = (controller = new AbortController());
    const onSignal = () => (created.signal.aborted ? process.exit(1) : created.abort());
    process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  }
  return controller.signal;
}
