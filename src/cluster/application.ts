// The code that this node has. No source travels: another node names a module by its place in the application and the
// hash of its compiled form, and this node takes the code from a module that it has loaded, or from its own file.
import { hash } from 'node:crypto';
import { readFileSync, realpathSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, isAbsolute, join, posix, relative, sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { imageIn, type ModuleImage, type ModuleInfo } from '../abi/image.ts';
import { type Module, modules, OWN_FOLDER } from '../code/module.ts';
import { type Packed, pack } from '../heap/pack.ts';
import { adoptModule, type Description } from '../heap/publish.ts';
import { compileFile } from '../loader/cache.ts';
import { foldersFrom, isFile, manifestIn } from '../loader/manifests.ts';
import { formatOf, isDialect, isProgramFile, OWN_PATH } from '../loader/selection.ts';
import type { CodeSource } from '../nodes/code-source.ts';
import { expect } from '../nodes/frames.ts';

/** A node has been sent the name of code that it does not have. */
export class CodeMismatch extends Error {
  override name = 'CodeMismatch';
}

/** `ranAt` is only a key: see `copyKey`. */
type Offer = [place: string, digest: string, ranAt: string];

/** Starts the place of a module of Heddle's library. */
const OWN = 'heddle:';
const LIBRARY = ['otp.js', 'parallel.js'];
const SOURCE = /\.([cm]?[jt]s|[jt]sx)$/;

/** Each node that has run a module, and each start of it, has its own values, but they share the code. */
const descriptions = new Map<string, [Description, Packed]>();
const digests = new WeakMap<ModuleImage, string>();

export function digestOf(image: ModuleImage): string {
  if (!digests.has(image)) digests.set(image, hash('sha256', image.info + image.script, 'base64url'));
  return digests.get(image) as string;
}

function defaultRoot(): string {
  const start = isFile(process.argv[1] ?? '') ? dirname(realpathSync(process.argv[1])) : process.cwd();
  return [...foldersFrom(start)].find(manifestIn) ?? start;
}

export class Application implements CodeSource {
  readonly #root: string;
  readonly #nodeName: string;

  constructor(nodeName: string, root = defaultRoot()) {
    this.#nodeName = nodeName;
    this.#root = realpathSync(root);
  }

  offer({ url, image }: Module): Offer {
    return [this.#placeOf(url), digestOf(image), image.ranAt ?? url];
  }

  #placeOf(url: string): string {
    if (url.startsWith(OWN_FOLDER)) return OWN + url.slice(OWN_FOLDER.length);
    return url.startsWith('file:') ? relative(this.#root, fileURLToPath(url)).replaceAll(sep, '/') : url;
  }

  obtain(offer: unknown): Module {
    const [place, digest, ranAt] = offer as Offer;
    expect(
      [place, digest, ranAt].every((part) => typeof part === 'string'),
      'a module with no name',
    );
    const key = JSON.stringify([place, digest, ranAt]);
    if (!descriptions.has(key)) {
      const { url, image } = this.#loaded(place, digest) ?? this.#read(place, digest);
      const codeCount = (JSON.parse(image.info) as ModuleInfo).codes.length;
      const description: Description = [url, codeCount, { ...image, moduleMappings: '', ranAt }];
      descriptions.set(key, [description, pack(description)]);
    }
    return adoptModule(...(descriptions.get(key) as [Description, Packed]));
  }

  /** What it has loaded is part of the application wherever it is, and whatever has become of the file. */
  #loaded(place: string, digest: string): Module | undefined {
    const name = posix.basename(place.replace(OWN, ''));
    const alike = modules.filter(
      ({ isForeign, url, image }) => !isForeign && decodeURI(url).endsWith(`/${name}`) && digestOf(image) === digest,
    );
    const isInside = !place.startsWith('../');
    return alike.find(({ url }) => this.#placeOf(url) === place) ?? (isInside ? undefined : alike[0]);
  }

  #read(place: string, digest: string): { url: string; image: ModuleImage } {
    const isOwn = LIBRARY.some((name) => place === OWN + name);
    const path = isOwn ? OWN_PATH + place.slice(OWN.length) : (this.#inside(place) ?? this.#inPackage(`/${place}`));
    if (path === undefined || !(isOwn || (SOURCE.test(path) && (isDialect(path) || isProgramFile(path)))))
      throw this.#mismatch(`has no module ${place} in its application`);
    const source = readFileSync(path, 'utf8');
    const image = imageIn(isOwn ? source : this.#compile(source, path, place));
    if (digestOf(image) !== digest)
      throw this.#mismatch(`has other code in ${place}. Give every node the same version`);
    return { url: pathToFileURL(path).href, image };
  }

  #compile(source: string, path: string, place: string): string {
    try {
      return compileFile(source, path, formatOf(path)).text;
    } catch {
      // The compiler's message quotes the file.
      throw this.#mismatch(`cannot compile its ${place}`);
    }
  }

  #mismatch(problem: string): CodeMismatch {
    return new CodeMismatch(`The node "${this.#nodeName}" ${problem}`);
  }

  #inside(place: string): string | undefined {
    const path = join(this.#root, place);
    const fromRoot = isFile(path) ? relative(this.#root, realpathSync(path)) : '..';
    return fromRoot.split(sep)[0] === '..' || isAbsolute(fromRoot) ? undefined : join(this.#root, fromRoot);
  }

  /** The file that has the same path from a node_modules, in one that the application's imports would search. */
  #inPackage(theirs: string): string | undefined {
    for (const { index } of theirs.matchAll(/\/node_modules\//g)) {
      const rest = theirs.slice(index);
      if (rest.split(/[\\/]/).includes('..')) continue;
      const path = Array.from(foldersFrom(this.#root), (folder) => join(folder, rest)).find(isFile);
      if (path !== undefined) return realpathSync(path);
    }
    return undefined;
  }

  /** This node's URL for a package that another has at `theirs`. */
  packageAt(theirs: unknown): string {
    expect(typeof theirs === 'string', 'a package with no name');
    if (theirs === 'node:' || (theirs.startsWith('node:') && isBuiltin(theirs))) return theirs;
    const path = theirs.startsWith('file:') ? this.#inPackage(decodeURI(new URL(theirs).pathname)) : undefined;
    if (path === undefined) throw this.#mismatch(`has no package for ${theirs}`);
    return pathToFileURL(path).href;
  }
}
