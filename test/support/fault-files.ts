import fs from 'node:fs';
import { join, posix } from 'node:path';
import type { Attributes, SFTPWrapper } from 'ssh2';
import { OPEN, Refusal, STATUS } from '../../connectors/sftp/wire/protocol.js';
import type { FaultScript, Request } from './faults.js';

const NAMES_PER_REPLY = 100;
const [APPEND, EXCLUSIVE] = [4, 32];

interface Handle extends Pick<Request, 'path' | 'file' | 'writing'> {
  fd?: number;
  names?: string[];
  streamed: number;
}

/** Does what was asked, and returns how to reply. Without a reply of its own, a request is answered with "ok". */
type Serve = (request: Request) => (() => void) | void;

/** Serves `folder` as `/` on one channel, one request at a time, with the script's faults. */
export function serveFiles(sftp: SFTPWrapper, folder: string, script: FaultScript, cut: () => void): void {
  const { counts } = script;
  const handles = new Map<string, Handle>();
  let [lastHandle, unansweredReads, dead] = [0, 0, false];
  let queue = Promise.resolve();

  const locate = (path: string) => ({ path, file: join(folder, posix.resolve('/', path)) });
  const held = (handle: Buffer): Handle => handles.get(handle.toString()) ?? { path: '', file: '', streamed: 0 };
  const hangUp = (): void => {
    dead = true;
    cut();
  };
  const refuseIf = (struck: boolean, status: number, message: string): void => {
    if (struck) throw new Refusal(status, message);
  };
  const refuseForbidden = (path: string): void => {
    const named = script.faults.forbidden?.some((name) => path.includes(name));
    refuseIf(script.strikes('forbidden', named), STATUS.permissionDenied, 'Permission denied');
  };
  const attributesOf = ({ mode, size, uid, gid, atimeMs, mtimeMs }: fs.Stats): Attributes => {
    const told = script.strikes('reportedSize') ? script.faults.reportedSize : size;
    const offsetMs = script.strikes('clockOffsetMs') ? script.faults.clockOffsetMs! : 0;
    const times = { atime: Math.floor(atimeMs / 1000), mtime: Math.floor((mtimeMs + offsetMs) / 1000) };
    return { mode, uid, gid, ...times, ...(told !== 'missing' && { size: told }) } as Attributes;
  };
  const hold = (id: number, handle: Omit<Handle, 'streamed'>) => {
    const name = `${++lastHandle}`;
    handles.set(name, { ...handle, streamed: 0 });
    counts.openHandles++;
    return () => sftp.handle(id, Buffer.from(name));
  };
  const release = (name: string): void => {
    const fd = handles.get(name)?.fd;
    if (handles.delete(name)) counts.openHandles--;
    if (fd !== undefined) fs.closeSync(fd);
  };

  function answer(id: number, request: Request, serve: Serve): void {
    const step = async (): Promise<void> => {
      if (dead) return;
      const reaction = await script.faults.before?.(request);
      if (dead) return;
      if (reaction) script.strikes('before');
      if (reaction === 'cut') return hangUp();
      if (reaction === 'stall') return;
      if (reaction) throw new Refusal(reaction.status, reaction.message ?? 'Refused');
      const reply = serve(request) ?? (() => sftp.status(id, STATUS.ok));
      script.faults.after?.(request);
      reply();
    };
    // A reply on a closed channel throws, which the last catch is for.
    queue = queue
      .then(step)
      .catch((error: NodeJS.ErrnoException) => sftp.status(id, statusOf(error), error.message.split(',')[0]))
      .catch(() => {});
  }

  sftp.on('close', () => {
    dead = true;
    for (const name of handles.keys()) release(name);
  });
  sftp.on('error', () => {}).on('end', () => sftp.end());
  sftp.on('REALPATH', (id, path) => sftp.name(id, [{ filename: posix.resolve('/', path), longname: '' } as never]));

  sftp.on('OPEN', (id, path, flags) =>
    answer(id, { type: 'open', ...locate(path), writing: (flags & OPEN.write) !== 0 }, ({ file, writing }) => {
      counts.opens++;
      refuseForbidden(path);
      const full = counts.openHandles >= (script.faults.maxHandles ?? Infinity);
      refuseIf(script.strikes('maxHandles', full), STATUS.failure, 'Failure');
      const isOver = counts.openHandles >= (script.faults.maxOpenFiles ?? Infinity);
      refuseIf(script.strikes('maxOpenFiles', isOver), STATUS.permissionDenied, 'permission denied');
      return hold(id, { path, file, writing, fd: fs.openSync(file, localFlags(flags)) });
    }),
  );

  sftp.on('READ', (id, name, offset, length) => {
    const handle = held(name);
    if (script.strikes('quietAboveReads', ++unansweredReads > (script.faults.quietAboveReads ?? Infinity))) return;
    answer(id, { ...handle, type: 'read', offset, length }, (request) => {
      unansweredReads--;
      counts.reads++;
      const { shortReads = length } = script.faults;
      const buffer = Buffer.allocUnsafe(Math.min(length, typeof shortReads === 'number' ? shortReads : shortReads()));
      script.strikes('shortReads', buffer.length < length);
      const isSeek = script.faults.refuseSeeks === 'all' ? offset !== handle.streamed : offset < handle.streamed;
      refuseIf(script.strikes('refuseSeeks', isSeek), STATUS.failure, 'Failure');
      const position = script.strikes('ignoreOffsets') ? handle.streamed : offset;
      const data = buffer.subarray(0, fs.readSync(handle.fd!, buffer, 0, buffer.length, position));
      handle.streamed = position + data.length;
      const served = { ...request, length: data.length || 1 };
      if (script.strikesAt('stall', served) !== undefined) return () => {};
      const passing = script.strikesAt('cut', served);
      counts.bytesRead += passing ?? data.length;
      if (passing === undefined) return () => (data.length > 0 ? sftp.data(id, data) : sftp.status(id, STATUS.eof));
      if (passing > 0) sftp.data(id, data.subarray(0, passing));
      return hangUp;
    });
  });

  sftp.on('WRITE', (id, name, offset, data) =>
    answer(id, { ...held(name), type: 'write', offset, length: data.length }, (request) => {
      counts.writes++;
      refuseIf(script.strikes('diskFull'), STATUS.failure, 'Failure');
      if (script.strikes('windowsNames', request.path.includes(':'))) return undefined;
      if (script.strikesAt('stall', request) !== undefined) return () => {};
      const passing = script.strikesAt('cut', request);
      fs.writeSync(held(name).fd!, data, 0, passing ?? data.length, offset);
      return passing === undefined ? undefined : hangUp;
    }),
  );

  sftp.on('CLOSE', (id, name) => {
    const handle = held(name);
    answer(id, { ...handle, type: 'close' }, () => {
      release(name.toString());
      if (script.strikes('readOnce', handle.fd !== undefined && !handle.writing)) fs.rmSync(handle.file);
    });
  });

  sftp.on('FSTAT', (id, name) =>
    answer(id, { ...held(name), type: 'fstat' }, () => {
      refuseIf(script.strikes('readOnce'), STATUS.noSuchFile, 'No such message');
      const attributes = attributesOf(fs.fstatSync(held(name).fd!));
      return () => sftp.attrs(id, attributes);
    }),
  );

  const stat = (look: (file: string) => fs.Stats) => (id: number, path: string) =>
    answer(id, { type: 'stat', ...locate(path) }, ({ file }) => {
      const attributes = attributesOf(look(file));
      return () => sftp.attrs(id, attributes);
    });
  sftp.on('STAT', stat(fs.statSync)).on('LSTAT', stat(fs.lstatSync));

  sftp.on('OPENDIR', (id, path) =>
    answer(id, { type: 'opendir', ...locate(path) }, ({ file }) => {
      const extra = script.strikes('extraNames') ? script.faults.extraNames! : [];
      return hold(id, { path, file, names: [...fs.readdirSync(file), ...extra] });
    }),
  );

  sftp.on('READDIR', (id, name) =>
    answer(id, { ...held(name), type: 'readdir' }, ({ file }) => {
      const entries = held(name)
        .names!.splice(0, NAMES_PER_REPLY)
        .flatMap((filename) => {
          const stats = script.faults.extraNames?.includes(filename)
            ? ({ mode: 0o100644, size: 1, uid: 0, gid: 0, atimeMs: 0, mtimeMs: 0 } as fs.Stats)
            : fs.lstatSync(join(file, filename), { throwIfNoEntry: false });
          return stats ? [{ filename, longname: filename, attrs: attributesOf(stats) }] : [];
        });
      return () => (entries.length > 0 ? sftp.name(id, entries) : sftp.status(id, STATUS.eof));
    }),
  );

  sftp.on('RENAME', (id, path, to) =>
    answer(id, { type: 'rename', ...locate(path), to }, ({ file }) => {
      refuseIf(script.strikes('noRename'), STATUS.unsupported, 'Operation unsupported');
      refuseForbidden(to);
      refuseIf(script.strikes('windowsNames', to.includes(':')), STATUS.failure, 'Failure');
      if (script.strikesNext('cutBeforeRename')) return hangUp;
      const target = locate(to).file;
      refuseIf(fs.existsSync(target) && !script.strikes('renameOverwrites'), STATUS.failure, 'Failure');
      fs.renameSync(file, target);
      counts.renames++;
      if (script.strikesNext('loseRenameReply')) return hangUp;
      return () => {
        sftp.status(id, STATUS.ok);
        if (script.strikesNext('cutAfterRename')) hangUp();
      };
    }),
  );

  sftp.on('REMOVE', (id, path) => answer(id, { type: 'remove', ...locate(path) }, ({ file }) => fs.unlinkSync(file)));
  sftp.on('MKDIR', (id, path) => answer(id, { type: 'mkdir', ...locate(path) }, ({ file }) => fs.mkdirSync(file)));
}

function statusOf(error: NodeJS.ErrnoException): number {
  if (error instanceof Refusal) return error.status;
  if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return STATUS.noSuchFile;
  return error.code === 'EACCES' ? STATUS.permissionDenied : STATUS.failure;
}

function localFlags(flags: number): number {
  const { O_RDWR, O_APPEND, O_CREAT, O_TRUNC, O_EXCL } = fs.constants;
  const local = {
    [OPEN.write]: O_RDWR,
    [APPEND]: O_APPEND,
    [OPEN.create]: O_CREAT,
    [OPEN.truncate]: O_TRUNC,
    [EXCLUSIVE]: O_EXCL,
  };
  return Object.entries(local).reduce((all, [remote, flag]) => (flags & Number(remote) ? all | flag : all), 0);
}
