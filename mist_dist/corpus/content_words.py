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

# Function words that the lists lack.
ADDED = {
    "en": "e.g i.e cf thy thee",
    "fr": "cet afin lorsqu puisqu jusqu",
    "es": "cuya cuyas cuyo cuyos ello hemos sólo tal tan",
    "ja": "及び 並びに 一つ 対し 対する 関し 関する 行う 行い 思い 考え 存じ",
    "zh": "进行 表示 已经 没有 目前 以来 今天 今年 日电 不断 进一步",
}
