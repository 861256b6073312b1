import type { DayFile, Row, Upload } from './partner.js';

/**
 * What the table should hold, by the files that the partner meant to send. It knows nothing of versions, guards or
 * plans: a snapshot is the file of the latest date, and changes add up in the order of their dates.
 */
export class Model {
  readonly uploads = new Map<string, Upload>();
  /** By their hashes: the uploads that an operator has given up on, and whether their good rows had loaded. */
  private readonly dismissed = new Map<string, boolean>();

  constructor(private readonly sendsChanges: boolean) {}

  /** For an upload that became a version, or a version that is replayed. */
  received(upload: Upload): void {
    this.uploads.set(upload.sha256, upload);
    this.dismissed.delete(upload.sha256);
  }

  dismiss(sha256: string, isPartlyLoaded: boolean): void {
    this.dismissed.set(sha256, isPartlyLoaded || (this.dismissed.get(sha256) ?? false));
  }

  /** Oldest first. */
  get files(): DayFile[] {
    const files = new Set([...this.uploads.values()].map(({ file }) => file));
    return [...files].sort((one, other) => (one.name < other.name ? -1 : 1));
  }

  /** The files that have come only with damage, and that nobody has given up on. */
  get owed(): DayFile[] {
    return this.files.filter((file) => this.wanted(file).length > 0 && this.wanted(file).every(isDamaged));
  }

  get rows(): Row[] {
    if (!this.sendsChanges) return this.files.at(-1)?.rows ?? [];
    return [...new Map(this.files.flatMap((file) => this.rowsOf(file)).map((row) => [row.id, row])).values()];
  }

  private wanted(file: DayFile): Upload[] {
    return [...this.uploads.values()].filter((upload) => upload.file === file && !this.dismissed.has(upload.sha256));
  }

  private rowsOf(file: DayFile): Row[] {
    if (this.wanted(file).length > 0) return file.rows;
    return (
      [...this.uploads.values()].find((each) => each.file === file && this.dismissed.get(each.sha256))?.goodRows ?? []
    );
  }
}

const isDamaged = ({ damage }: Upload): boolean => damage !== 'none';
