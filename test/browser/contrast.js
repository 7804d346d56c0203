// Lists the visible texts whose contrast, as WCAG 2 defines it, is below 4.5:1, at rest or under the mouse.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  // painted returns the luminance of some colours, each painted over the one before.
  function painted(colours) {
    canvas.clearRect(0, 0, 1, 1);
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(c => c / 255).map(c => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  }

  function fault(element, pseudo) {
    const styles = pseudo ? [getComputedStyle(element, pseudo)] : [];
    for (let e = element; e; e = e.parentElement) styles.unshift(getComputedStyle(e));
    if (styles.some(s => s.opacity !== "1" || s.filter !== "none" || s.backgroundImage !== "none")) return "has an opacity, a filter or an image behind it";
    const backgrounds = styles.map(s => s.backgroundColor);
    const pair = [painted(backgrounds), painted([...backgrounds, styles.at(-1).color])];
    const ratio = (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
    return ratio < 4.5 && `has a contrast of ${ratio.toFixed(2)}`;
  }

  const texts = [...document.body.querySelectorAll("*")].filter(e => e.checkVisibility() && !e.closest(".unseen")).flatMap(element => [
    [element, null, element.value || [...element.childNodes].map(node => node.data ?? "").join("").trim()],
    [element, "::placeholder", element.placeholder],
    [element, "::before", getComputedStyle(element, "::before").content.match(/"(.+)"/)?.[1]],
  ]).filter(([, , text]) => text);
  if (texts.length === 0) return ["there is no text"];

  const faults = new Map(); // one example for each style
  function check(when) {
    for (const [element, pseudo, text] of texts) {
      const found = fault(element, pseudo), style = `${element.localName}.${element.className}${pseudo ?? ""}`;
      if (found) faults.set(style + found, `${style} “${text.slice(0, 40)}” ${found} ${when}`);
    }
  }
  const hovers = [...document.styleSheets].flatMap(sheet => [...sheet.cssRules]).filter(rule => rule.selectorText?.includes(":hover")).map(rule => [rule, rule.selectorText]);
  for (const [rule, selector] of hovers) rule.selectorText = selector.replaceAll(":hover", ":not(.none)");
  check("under the mouse");
  for (const [rule, selector] of hovers) rule.selectorText = selector;
  check("at rest");
  return [...faults.values()];
})();
