// Attachments: reading them, and showing them.

import { h, icon, iconButton } from "./dom.js";

export const MOST_BYTES = 20 * 2 ** 20; // As base64, this still fits chat_app's default limit.

export async function readFile(file) {
  // Browsers go by the name's ending, so most source code has no type, or a wrong one.
  const start = new Uint8Array(await file.slice(0, 4096).arrayBuffer());
  const binary = start.includes(0) || /^image\/(?!svg)|pdf$/.test(file.type);
  const type = binary ? file.type || "application/octet-stream" : "text/plain";
  const reader = new FileReader();
  await new Promise((onload, onerror) => {
    Object.assign(reader, { onload, onerror }).readAsDataURL(new Blob([file], { type }));
  });
  return { url: reader.result, media_type: type, name: file.name };
}

export const fileList = (files) => h("ul.files", ...files.map((file) => fileItem(file)));

export function fileItem({ url, media_type, name }, remove) {
  const pictured = media_type.startsWith("image/") && url.startsWith("data:");
  const label = pictured ? h("img", { src: url, alt: name }) : h("span", link(url, name || "File"));
  const removal = remove && iconButton("close", `Remove ${name}`, remove);
  return h(pictured ? "li.picture" : "li", !pictured && icon("file"), label, removal);
}

// Only a web address becomes a link, and nothing is fetched until it is followed.
export function link(href, ...label) {
  const safe = /^https?:\/\//i.test(href);
  return safe
    ? h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, ...label)
    : h("span", ...label);
}
