"""Corrections to the Stopwords ISO lists, which were gathered for web search. Model-labelled."""

# Listed as stop words, but able to say what a text is about.
KEPT = {
    "en": """
        abroad act ad adopted ai area areas bill billion buy call caption case cases changes click
        computer copy date effect empty face faces fact facts fire fix free front general goods
        group grouped grouping groups hell help high higher home homepage html id importance index
        information inner int interest interests invention io ip ir join keys large length line low
        lower man member members men microsoft million mine ml move mt name net netscape nl null
        number numbers old older open opening order ordering orders page pages place pm point
        points problem problems research reserved right ring rl room rooms run sec section self
        shell side site small state states system test text tip trillion tv uk un ups value web
        webpage website wells width words work working works world young zero
    """,
    "es": """
        acuerdo empleo estado estados general pais poder tiempo trabaja trabajan trabajar trabajo
        valor verdad
    """,
    "fr": """
        droite effet essai force mine naturel naturelle naturelles parole personne personnes pièce
        sujet valeur voie état
    """,
    "de": "gott macht mann mensch menschen mittel ordnung recht rechte wissen zeit",
    "pt": """
        apoio conselho direita estado grupo local maioria obra pessoas poder povo sistema tempo
        trabalhar trabalho valor verdade viagem área
    """,
    "it": """
        citta città consiglio forza futuro gente gruppo mondo paese persone stati tempo uomo vita
    """,
}

# Function words that the lists lack, and 拍手, with which Japanese minutes mark applause.
ADDED = {
    "en": "e.g i.e cf thy thee",
    "fr": "cet afin lorsqu puisqu jusqu",
    "es": """
        año años atrás cabe cosa cuya cuyas cuyo cuyos debemos especialmente jamás podido
        precisamente puedan quiero quisiera tanta tantas tantos
    """,
    "ja": """
        及び 並びに 一つ 対し 対する 関し 関する 行う 行い 思い 考え 存じ 同時に と同時に 引き続き
        以上 次第 所存 一層 今回 今後 先般 お願い 申し上げる 極めて 改めて 拍手
    """,
    "zh": """
        进行 表示 已经 没有 目前 以来 今天 今年 日电 不断 进一步 正在 成为 作出 更加 更多 更好 更大
        新的 中的 也是 等地 多个 一批 一系列 年来 当天 近日
    """,
}
