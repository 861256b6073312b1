/** For the process itself: its threads, its listeners, and its connections to Temporal. */
const RESERVED = 96;
/** A file in transfer is open on disk, and may have two requests to the bucket. */
const DESCRIPTORS_PER_FILE = 3;
/** Limits memory, because a small file is also held there. */
const MOST_FILES = 2_048;
/** Any `ulimit` allows this many files, so a small pull does not need to read the limit. */
const FEW_FILES = 8;

let spare: number | undefined;
let filesOpen = 0;

/** What `ulimit -n` leaves for work. Windows has no such limit. */
export function spareDescriptors(): number {
  if (spare === undefined) {
    // The report would look up the name of every socket's peer.
    const report = Object.assign(process.report, { excludeNetwork: true }).getReport();
    const { userLimits } = report as { userLimits?: { open_files: { soft: number | 'unlimited' } } };
    spare = Math.max(0, (Number(userLimits?.open_files.soft) || Infinity) - RESERVED);
  }
  return spare;
}

/**
 * One job's share of the files that this process may have open. A job may always have one file, and never more files
 * than it leaves free. So a slow partner cannot starve the other jobs.
 */
export class OpenFiles {
  private count = 0;
  private onClose = (): void => {};

  constructor(private readonly most: number) {}

  /** Resolves to the function that releases the slot. Only one call may wait at a time. */
  async take(): Promise<() => void> {
    while (this.count > 0 && !this.hasRoom()) await new Promise<void>((resolve) => (this.onClose = resolve));
    this.count++;
    filesOpen++;
    return () => {
      this.count--;
      filesOpen--;
      this.onClose();
    };
  }

  private hasRoom(): boolean {
    if (this.count >= this.most) return false;
    if (filesOpen < FEW_FILES) return true;
    return this.count < Math.min(MOST_FILES, spareDescriptors() / DESCRIPTORS_PER_FILE) - filesOpen;
  }
}
