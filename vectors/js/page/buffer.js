// The one use that zstddec makes of Node's Buffer.

export const Buffer = { from: (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)) };
