/** For the process itself: its threads, its listeners, and its connections to Temporal. */
const RESERVED = 96;
/** A file on its way is open on disk, and may have two requests to the bucket. */
const DESCRIPTORS_PER_FILE = 3;
/** A small file is also held in memory. */
const MOST_FILES = 2_048;
/** Any limit has room for these, so a small pull need not ask what the limit is. */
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
 * One job's part of the files that this process may have open. It may always have one, and never more than it leaves
 * free, so a slow partner cannot keep them from the others.
 */
export class OpenFiles {
  private count = 0;
  private onClose = (): void => {};

  constructor(private readonly most: number) {}

  /** Resolves to the function that gives the place back. One call may wait at a time. */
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
