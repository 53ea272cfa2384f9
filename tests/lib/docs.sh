# shellcheck shell=bash
# Examples from the manual, so that tests run the very text that users copy.

# docs_block PAGE NAME: the code block of docs/PAGE.md that follows the comment <!-- file: NAME -->.
docs_block() { sed -n "/^<!-- file: $2 -->\$/,/^\`\`\`\$/p" "$ROOT/docs/$1.md" | sed '1,2d; $d' | grep ''; }
