// The page's Markdown must not throw, hang, make an element that loads or runs anything, or link to what it does not show.

const TAGS = "div p h3 h4 hr pre span blockquote ol ul li table thead tbody tr th td code strong em del a".split(" ");

function element(tag, className, ...children) {
  if (!TAGS.includes(tag)) throw new Error(`it has made <${tag}>`);
  return { tagName: tag.toUpperCase(), children, append: (child) => children.push(child) };
}

function link(href, className, text) {
  if (href !== text || !/^https?:$/.test(`${href.split(":")[0].toLowerCase()}:`)) throw new Error(`it links to ${href}`);
  return element("a", className, text);
}

const copyButton = () => "";

module.exports.fuzz = (data) => void markdown(data.toString());
