import type { PlaceSession } from '../../../connectors/contracts/place.js';
import { QuaysideError } from '../../../domain/failures.js';
import type { Store } from '../../../platform/store/store.js';
import type { Firehose } from '../firehoses.js';
import { nameIn } from '../keys.js';
import type { Ledger } from '../ledger.js';
import { ledgerOf } from '../ledger-journal.js';
import { folderOf, pathOf } from '../names.js';
import { KEEP_NAMES_MS, type Intent, type OutboxFile } from '../outbox-file.js';
import { placeOfFirehose } from '../schema.js';
import { chooseIndexes } from './choose-names.js';
import {
  claimsOf,
  foldedName,
  isIntended,
  isPending,
  isSameServer,
  mayBeOnePath,
  spellingOf,
  spentKeys,
  type Destination,
  type HeldClaim,
  type NameClaim,
} from './name-claims.js';
import { look, temporaryPathOf } from './remote-steps.js';

/** Of the firehoses that want one name, one gets it in each round. */
const MOST_ROUNDS = 50;

const anyOf = async (claims: HeldClaim[], test: (claim: HeldClaim) => Promise<boolean>): Promise<boolean> =>
  (await Promise.all(claims.map(test))).includes(true);

/** Chooses and claims the names of one shipment's files, so that no other firehose uses those names meanwhile. */
export class NameClaimer {
  private readonly claims;
  private readonly target: string;
  private readonly destination: Destination;
  /** The paths at which the server would not say what is there. */
  private readonly unseen = new Set<string>();
  private readonly realFolders = new Map<string, Promise<string | undefined>>();
  /** Other firehoses' ledgers, as read since the last claim. */
  private ledgersRead = new Map<string, Promise<Ledger>>();

  constructor(
    private readonly store: Store,
    private readonly firehose: Firehose,
    private readonly session: PlaceSession,
  ) {
    const { name, partner, username } = placeOfFirehose(firehose.config);
    const address = partner.address.toLowerCase();
    this.target = name;
    this.destination = { address, hostKey: session.hostKey?.fingerprint ?? address, username };
    this.claims = claimsOf(store);
  }

  /** By the files' numbers. A file is left out if every name that it could have is taken. */
  async nameAll(files: OutboxFile[]): Promise<Map<number, Intent>> {
    const intents = new Map<number, Intent>();
    const { target } = this;
    for (const { number, intent } of files)
      if (intent && intent.write !== 'name-taken') intents.set(number, { ...intent, target });
    let nameless = files.filter(({ number }) => !intents.has(number));
    for (let round = 1; round <= MOST_ROUNDS; round++) {
      // Most names are free, and every name is checked after it is claimed. So the first round skips the check before.
      await this.choose(nameless, intents, async (path) => round > 1 && this.isTaken(path));
      const named = files.filter(({ number }) => intents.has(number));
      await this.claim(named, intents);
      const verdicts = await Promise.all(named.map((file) => this.isLost(file, intents.get(file.number)!)));
      const lost = named.filter((_, index) => verdicts[index]);
      if (lost.length === 0) {
        if (this.unseen.size > 0) await this.claim(named, intents);
        return intents;
      }
      // Files with the same name get their indexes in order, so the later files need new names too.
      const firstLost = new Map(lost.toReversed().map(({ name, number }) => [pathOf(name), number]));
      const isBehind = ({ name, number }: OutboxFile) => number > (firstLost.get(pathOf(name)) ?? Infinity);
      nameless = named.filter((file, index) => verdicts[index] || (!file.intent && isBehind(file)));
      for (const { number } of nameless) intents.delete(number);
    }
    throw new QuaysideError(
      'FileNotSteady',
      `${MOST_ROUNDS} names in a row for ${pathOf(nameless[0]!.name)} were taken just after they were chosen. ` +
        'If many firehoses share its path, give each a file.path of its own.',
    );
  }

  private async choose(files: OutboxFile[], intents: Map<number, Intent>, isTaken: (path: string) => Promise<boolean>) {
    const { id } = this.firehose;
    const chosen = new Set([...intents.values()].map(({ path }) => path));
    const { state } = ledgerOf(this.store, id);
    for (const [file, index] of await chooseIndexes(files, state, chosen, isTaken)) {
      const isRenamed = file.manner.atomic && !this.session.conditional;
      const temporaryPath = file.intent?.temporaryPath ?? (isRenamed ? temporaryPathOf(id, file) : undefined);
      intents.set(file.number, { target: this.target, index, path: pathOf(file.name, index), temporaryPath });
    }
  }

  private async claim(files: OutboxFile[], intents: Map<number, Intent>): Promise<void> {
    const { id } = this.firehose;
    const add = files.map(({ number, tries, keepNameUntilMs }): NameClaim => {
      const { path, temporaryPath } = intents.get(number)!;
      const keepUntilMs = this.unseen.has(path)
        ? Math.max(keepNameUntilMs ?? 0, Date.now() + KEEP_NAMES_MS)
        : undefined;
      return { number, tries, path, temporaryPath, keepUntilMs };
    });
    await this.claims.change((claims) => ({
      firehose: id,
      destination: this.destination,
      drop: spentKeys(claims, id, ledgerOf(this.store, id).state),
      add,
    }));
    this.ledgersRead = new Map();
  }

  private async isLost(file: OutboxFile, { path, target, temporaryPath }: Intent): Promise<boolean> {
    const isRewritten = !temporaryPath && file.intent?.path === path && file.intent.target === target;
    // A create-only write leaves no part of a file, so whatever has the name is another's.
    if (file.manner.overwrite || (isRewritten && !this.session.conditional)) return false;
    const isOwn = (claim: HeldClaim) =>
      claim.firehose === this.firehose.id &&
      claim.path === path &&
      ((claim.number === file.number && claim.tries === file.tries) || isIntended(claim, file));
    const claims = this.claimsOn(path);
    const index = claims.findIndex(isOwn);
    // Only a later attempt drops this attempt's claim, and then the ledger refuses this attempt's intent.
    return index >= 0 && this.isTaken(path, claims.slice(0, index), file);
  }

  /** Checks the claims before the server: if another firehose has released its claim, its file is already visible. */
  private async isTaken(path: string, claims = this.claimsOn(path), file?: OutboxFile): Promise<boolean> {
    const { id } = this.firehose;
    const rivals = claims.filter(({ firehose }) => firehose !== id);
    if (await anyOf(rivals, (claim) => this.isOnItsWay(claim, path))) return true;
    const found = await look(this.session, path);
    if (found !== 'unseen') return found !== undefined;
    this.unseen.add(path);
    // Another firehose sets `keepUntilMs` only after its own check of the server, so a claim without it counts too.
    const used = claims.filter(({ firehose, number, keepUntilMs }) =>
      firehose === id
        ? number !== file?.number && (keepUntilMs ?? 0) > Date.now()
        : (keepUntilMs ?? Infinity) > Date.now(),
    );
    return anyOf(used, (claim) => this.mayBeFor(claim, path));
  }

  /**
   * Whether another firehose may still put a file at `path`. If its temporary file is visible here, it uses this
   * folder, under whatever name. Otherwise its path and its ledger decide.
   */
  private async isOnItsWay(claim: HeldClaim, path: string): Promise<boolean> {
    if (claim.temporaryPath) {
      const found = await look(this.session, folderOf(path) + nameIn(claim.temporaryPath));
      if (typeof found === 'object') return true;
      // Two accounts often have separate folders with one path. In one account, a running rename may hide both names.
      if (!found && !this.isSameAccount(claim)) return false;
    }
    if (!(await this.mayBeFor(claim, path))) return false;
    if (!this.ledgersRead.has(claim.firehose))
      this.ledgersRead.set(claim.firehose, ledgerOf(this.store, claim.firehose).refresh());
    return isPending(claim, await this.ledgersRead.get(claim.firehose)!);
  }

  private async mayBeFor(claim: HeldClaim, path: string): Promise<boolean> {
    const isSameAccount = this.isSameAccount(claim);
    if (mayBeOnePath(spellingOf(claim.path), spellingOf(path), isSameAccount)) return true;
    if (!isSameAccount) return false;
    const [theirs, ours] = await Promise.all([claim.path, path].map((one) => this.realFolderOf(one)));
    return ours !== undefined && ours === theirs;
  }

  private realFolderOf(path: string): Promise<string | undefined> {
    const folder = folderOf(path);
    if (!this.realFolders.has(folder)) this.realFolders.set(folder, this.session.realPath(folder));
    return this.realFolders.get(folder)!;
  }

  private isSameAccount({ firehose }: HeldClaim): boolean {
    return this.claims.journal.state.holders.get(firehose)?.destination.username === this.destination.username;
  }

  /** The claims on this server for this file name, in any folder, oldest first. */
  private claimsOn(path: string): HeldClaim[] {
    const { byName, holders } = this.claims.journal.state;
    return (byName.get(foldedName(path)) ?? []).filter(({ firehose }) =>
      isSameServer(holders.get(firehose)!.destination, this.destination),
    );
  }
}
