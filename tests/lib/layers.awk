# Reads the table of layers in the architecture doc, then "FILE:#include "HEADER"" lines, and prints each include that goes against it.
function folder(path, parts) {
    split(path, parts, "/")
    return parts[1] == "agent" ? parts[1] "/" parts[2] : parts[1]
}

# The folder below that, such as a wing of agent/node/ or a kind of pool.
function wing(path, rest) {
    rest = substr(path, length(folder(path)) + 2)
    return index(rest, "/") ? substr(rest, 1, index(rest, "/") - 1) : ""
}

NR == FNR {
    if (/^## /) in_table = $0 == "## Layers"
    if (!in_table || !/^\| `/) next
    split($0, cells, "|")
    count = split(cells[2], names, "`")
    for (i = 2; i < count; i += 2) row[substr(names[i], 1, length(names[i]) - 1)] = FNR
    next
}

{
    split($0, quoted, "\"")
    file = substr($0, 1, index($0, ":") - 1)
    from = folder(file)
    to = folder(quoted[2])
    if (!(from in row)) why = "is in no layer"
    else if (from != to) why = row[to] > row[from] ? "" : "may not use " to "/"
    else if (wing(file) == "" || wing(file) == wing(quoted[2]) || (from == "pool" && wing(quoted[2]) == "")) why = ""
    else why = "must stay within " wing(file) "/"
    if (why != "") {
        print $0 ": " why
        failed = 1
    }
}

END { exit failed }
