"""Corrections to the Stopwords ISO lists, which were gathered for web search. Model-labelled.

Every list was put to one rule. A word is kept if it is mostly a noun or a name, or an adjective or
verb made from one, that can say what a text is about. Function words, numbers, dates, titles of
address and verbs of saying, going and doing stay stop words. A list without an entry had none.
"""

# The Malay list is the 475 commonest words of business news. Indonesian has its function words.
BORROWED = {"ms": "id"}
MISREAD = {"lt": "cp1257"}  # published as if these bytes were Latin-1

KEPT = {
    "en": """
        abroad act ad adopted ai area areas bill billion buy call caption case cases changes click
        computer copy date effect empty face faces fact facts fire fix free front general goods
        group grouped grouping groups hell help high higher home homepage html id importance index
        information inner int interest interests invention io ir join keys large length line low
        lower man member members men microsoft million mine ml move mt name net netscape nl null
        number numbers old older open opening order ordering orders page pages place pm point
        points problem problems research reserved right ring room rooms run sec section self
        shell side site small state states system test text tip trillion tv uk un ups value web
        webpage website wells width words work working works world young zero
    """,
    "es": """
        acuerdo empleo estado estados general pais poder tiempo trabaja trabajan trabajar trabajo
        valor verdad cuenta embargo medio mayor
    """,
    "fr": """
        droite effet essai force mine naturel naturelle naturelles parole personne personnes pièce
        sujet valeur voie état dos gens mot passé retour sein
    """,
    "de": "dasein gott macht mann mensch menschen mittel ordnung recht rechte suche wissen zeit",
    "pt": """
        apoio conselho direita estado grupo local maioria obra pessoas poder povo sistema tempo
        trabalhar trabalho valor verdade viagem área
        caminho corrente ligado noite nome número posição
    """,
    "it": """
        citta città consiglio forza futuro gente gruppo mondo paese persone stati tempo uomo vita
        stato attesa comprare generale nome piedi registrazione titolo
    """,
    "ar": "أب أخ احد اعادة اطار برس زيارة شخصا شرع عامة عين قوة لقاء للامم لوكالة حار",
    "bg": "автентичен време глас евтин екип живот новина син смях юмрук",
    "bn": "কাজ কাজে বন উত্তর প্রাথমিক বক্তব্য ব্যবহার সাধারণ চেষ্টা",
    "br": """
        amzer bronn danvez doare feiz gast ger gein gêr gounnar gwirionez kalon keloù korf
        krampouezh laez lusk marzh nerzh naturel oad pur rener rouez sac'h sant sav skoaz skouer
        stad stumm sujed talvoudegezh ti tud urzh
    """,
    "ca": "poder veu son ús",
    "cs": "design email moc strana tema téma zpravy zprávy článek článku články",
    "da": "far mand",
    "el": "αληθεια αριστερα",
    "eo": "doktoro",
    "fa": """
        آباد امور بخش جريان جریان جناح جلوگيري حق خدمات راه زمان زمینه عمل فكر گروهي مردم نام
        وضع
    """,
    "fi": "apu asia asiaa asian asiasta asiat asioiden asioihin asioita kuusi vasen",
    "he": "דרך",
    "hi": "घर वर्ग वरग",
    "hu": "bal cikk cikkek cikkeket búcsú lehetőség",
    "id": """
        bapak bekerja ibu jawaban kasus keadaan keinginan masa masalah persoalan pertanyaan pihak
        rasa soal tempat umum waktu
    """,
    "ko": "구토하다 토하다 시간 시각 아이 양자 전자 전후 타인",
    "la": "res rem rebus",
    "mr": "काम पाटील माहिती",
    "nl": "vrij",
    "no": "arbeid folk makt navn punkt rett tid tilstand verdi",
    "ro": "acord drept fata graţie grație halbă mare noroc timp vreme",
    "ru": """
        белый вечер взгляд вид вода война вопрос время времени глаз голова голос город дверь дело
        дел деньги дом дорога друг душа жена женщина жизнь жить земля имя книга комната лицо любить
        люди мать машина место мир мира мор москва народ нога ночь окно отец писать плечо пол
        правда процентов путь работа работать ребенок россия рука русский свет сила слово случай
        советский стол сторона страна товарищ улица человек
    """,
    "sl": "datum stran",
    "so": "albaabkii",
    "sv": "beslut höger vänster vänstra sex",
    "sw": "kima sauti watu",
    "tl": "paggawa panahon",
    "tr": "iş kaynak",
    "ur": "افراد لوگ لوگوں گروپ گروہوں علاقہ علاقے علاقوں فرد",
    "vi": "bài bản bông bộ cha cây căn cơ nhà ngươi người nền quyển răng sạch số toà việc",
    "zh": "当地 本地 结果 替代",
}

# Function words that the lists lack, and 拍手, with which Japanese minutes mark applause.
ADDED = {
    "en": "e.g i.e cf thy thee",
    "el": """
        είναι ήταν έχει έχουν είχε αυτό αυτή αυτά αυτός αυτές αυτών αλλά όπως όταν ότι όμως όλα
        όλοι όλες όπου οποία οποίο οποίος οποίες επίσης ακόμα ακόμη μόνο πολύ πρέπει μπορεί χωρίς
        μέχρι μεταξύ ενώ γιατί επειδή εδώ εκεί τώρα κάθε ούτε όχι έτσι ώστε καθώς δηλαδή
    """,
    "ms": "bahawa kerana iaitu sahaja mahu beliau ialah tiada selepas menerusi manakala berkenaan",
    "ur": """
        اس اسے ان انہوں اپنا اپنی اپنے بھی بعد تھا جب جس جو سے کا کر کرنے کو کیا گا گیا لیکن لیے
        میں نہ نہیں نے وہ ہم ہوتا ہونے یا
    """,
    "it": "altra essa esso",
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
